from pathlib import Path

from pydantic import SecretStr

from citewell.settings.base import Group


class ServerSettings(Group):
    """Where things are. These come from the environment only."""

    home: Path | None = None
    """The data folder."""
    database_url: SecretStr | None = None
    """Your own Postgres, as `postgresql://...`."""
    redis_url: SecretStr | None = None
    """Your own Redis or Valkey, as `redis://...`."""
    url: str | None = None
    """The server that clients use."""
    api_key: SecretStr | None = None
    """The admin key on a server; the key to send on a client."""
    secret_key: SecretStr | None = None
    """Encrypts stored secrets. The API and every worker need the same value."""
    download_servers: bool = False
    """Run conda-forge's Postgres and Valkey even where this machine has its own."""
