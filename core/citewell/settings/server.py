import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from citewell.settings.base import Group


def _url(*schemes: str) -> AfterValidator:
    """A driver's own complaint would repeat the URL, password and all."""

    def check(value: SecretStr) -> SecretStr:
        url = value.get_secret_value()
        if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError(f"must start with {schemes[0]}://")
        if re.search(r"%(?![0-9A-Fa-f]{2})|\s|^[^?]*@[^?]*@|^\w+://[^@?]*/[^@?]*@", url):
            raise ValueError("must have special characters percent-encoded: %25 for %, %40 for @, %2F for /")
        return value

    return AfterValidator(check)


class ServerSettings(Group):
    """Where things are. These come from the environment only."""

    home: Path | None = None
    """The data folder. By default `~/.local/share/citewell`, or `/var/lib/citewell` for root."""
    database_url: Annotated[SecretStr, _url("postgresql", "postgres")] | None = None
    """Your own Postgres, as `postgresql://...`."""
    redis_url: Annotated[SecretStr, _url("redis", "rediss", "unix")] | None = None
    """Your own Redis or Valkey, as `redis://...`."""
    url: str | None = None
    """The server that clients use. By default this machine's `citewell serve`."""
    api_key: SecretStr | None = None
    """The admin key on a server; the key to send on a client."""
    secret_key: SecretStr | None = None
    """Encrypts stored secrets. The API and every worker need the same value."""
    download_servers: bool = False
    """Run conda-forge's Postgres and Valkey even where this machine has its own."""
