"""The connection to a Ray cluster."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gmtctr.errors import InputError
from gmtctr.extras import needs_extra

log = logging.getLogger(__name__)


@contextmanager
def connected(feature: str, settings: Mapping[str, Any] = {}) -> Iterator[Any]:
    """The module `ray`, after `ray.init(**settings)`. A caller's own connection is kept."""
    with needs_extra("ray", feature):
        import ray
    if is_ours := not ray.is_initialized():
        try:
            ray.init(**{"logging_level": logging.ERROR, **settings})
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"{feature} cannot reach its cluster: {error}") from None
    try:
        log.info(f"Ray has {ray.cluster_resources().get('CPU', 0):g} CPUs.")
        yield ray
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f"{feature} has given up: {cause}") from None
    finally:
        if is_ours:
            ray.shutdown()
