"""Where the server listens, who may ask, and how much."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt, field_validator

from gmtctr.errors import InputError
from gmtctr.settings import Settings
from gmtctr.storage.mirror import run_at

TOKEN_VARIABLE = "GMTCTR_TOKEN"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class RunSource:
    """What to serve."""

    run: str  # as it was named, so that a reload follows a link anew
    options: Mapping[str, Any] = field(repr=False)  # those of `Scorer.for_requests` that were given

    def resolved(self) -> Path:
        return Path(os.path.realpath(run_at(self.run)))  # which, unlike `resolve`, survives a loop


class ServerSettings(Settings):
    host: str = "127.0.0.1"  # any address but loopback needs a token
    port: Annotated[int, Field(ge=0, le=65535)] = 8000  # 0 takes any free port
    workers: Annotated[int, Field(ge=1, le=256)] = 1  # processes that answer on the one port
    token_file: str | None = None  # holds the token, in place of GMTCTR_TOKEN
    max_bytes: PositiveInt = 8_000_000  # of a request's body
    max_rows: PositiveInt = 10_000  # rows or items in one request
    max_queue: PositiveInt = 64  # requests that are being received, waiting or being answered

    @field_validator("host")
    @classmethod
    def _an_address(cls, host: str) -> str:
        try:
            return "127.0.0.1" if host == "localhost" else str(ip_address(host))
        except ValueError:
            raise ValueError(f"'{host}' is not an IP address, such as 0.0.0.0.") from None

    def token(self) -> str | None:
        """The token, from a file or the environment: anyone can list a command's arguments."""
        token, source = os.environ.get(TOKEN_VARIABLE) or None, TOKEN_VARIABLE
        if self.token_file:
            source = self.token_file
            try:
                token = Path(source).expanduser().read_text("utf-8-sig", errors="replace")
            except OSError as error:
                raise InputError(f"token_file: cannot read {source}: {error.strerror}.") from None
        if token is None:
            if not is_loopback(self.host):
                raise InputError(
                    f"host={self.host} can be reached from other machines, so it needs a token: "
                    f"set {TOKEN_VARIABLE}, or add token_file=FILE."
                )
            return None
        if not re.fullmatch(r"[!-~]+", token.strip()):
            raise InputError(f"{source} must hold one token, in ASCII and with no spaces.")
        return token.strip()
