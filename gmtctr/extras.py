"""Optional libraries, and what to say when one is missing."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import requires

from gmtctr.errors import InputError


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Goes around the imports of an extra's libraries. `feature` is what the user asked for."""
    try:
        yield
    except ModuleNotFoundError as error:
        # The command names the libraries, as `gmtctr[extra]` would need the place it came from.
        marker = re.compile(rf'(;| and) extra == "{extra}"$')  # A library's other markers stay.
        libraries = [
            marker.sub("", line) for line in requires("gmtctr") or () if marker.search(line)
        ]
        command = shlex.join([sys.executable, "-m", "pip", "install", *libraries])
        raise InputError(
            f"{feature} needs the '{extra}' extra ({error}). Install it with: {command}"
        ) from None
