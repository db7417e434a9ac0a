"""What the API and workers need around them: a data folder, keys, Postgres and Redis."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from citewell import home as data
from citewell.errors import Invalid
from citewell.settings import Settings, environment, load_settings
from citewell.settings.server import ServerSettings
from citewell_cli.stack.servers import urls
from citewell_cli.stack.sharing import SERVERS, Share

URLS = ("CITEWELL_DATABASE_URL", "CITEWELL_REDIS_URL")


def make_home() -> Path:
    home = data.folder()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "run").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise Invalid(
            f"Cannot use {home} as the data folder ({error.strerror}). Set CITEWELL_HOME."
        ) from None
    # Under another user, as with sudo, new files would lock the folder's owner out.
    if (home / "run").stat().st_uid != os.geteuid():
        raise Invalid(f"The data folder {home} is another user's. Run as that user, or set CITEWELL_HOME.")
    return home


def keys(home: Path) -> dict[str, str]:
    """The admin key and the secret key: as set, or else kept in the data folder."""
    values = environment()
    return {
        "CITEWELL_API_KEY": values.get("CITEWELL_API_KEY") or data.secret(home, data.ADMIN_KEY, "cw_"),
        "CITEWELL_SECRET_KEY": values.get("CITEWELL_SECRET_KEY") or data.secret(home, data.SECRET_KEY),
    }


def fingerprints() -> dict[str, str]:
    """Lets a command tell which of its settings a running server does not share."""
    names = {
        field.alias
        for name, field in Settings.model_fields.items()
        if name not in ServerSettings.model_fields
    }
    return {
        name: hashlib.sha256(value.encode(errors="replace")).hexdigest()
        for name, value in environment().items()
        if name in names
    }


class Backend:
    """The servers that the settings name, or else a share in the private ones."""

    def __init__(self, home: Path) -> None:
        load_settings()
        self.home = home
        given = {name: value for name, value in environment().items() if name in URLS}
        if len(given) == 1:
            raise Invalid(f"Set both {URLS[0]} and {URLS[1]}, or neither.", code="bad_setting")
        self.share = None if given else Share(home, SERVERS)
        self.urls = given or urls(home)
        self.database_url = self.urls[URLS[0]]

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            if self.share:
                exits.enter_context(self.share).ensure()
            else:
                check_redis(self.urls[URLS[1]])
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def ensure(self) -> None:
        if self.share:
            self.share.ensure()

    def migrate(self) -> None:
        import citewell_migrations

        citewell_migrations.upgrade(self.database_url)

    def sign_in_link(self, url: str) -> str:
        from citewell.store import sessions
        from citewell.store.db import Store

        store = Store(load_settings(environment() | self.urls), connections=1)
        try:
            return store.call(sessions.sign_in_link, url)
        finally:
            store.close()

    @property
    def admin_key(self) -> str:
        return keys(self.home)["CITEWELL_API_KEY"]

    def environment(self) -> dict[str, str]:
        """For a child process, which reads `.env` for itself."""
        return {**os.environ, **self.urls, **keys(self.home), "CITEWELL_HOME": str(self.home)}


@contextmanager
def database() -> Iterator[str]:
    """The URL of a running Postgres, for commands that need no Redis."""
    if given := load_settings().database_url:
        yield given.get_secret_value()
    else:
        with Backend(make_home()) as backend:
            yield backend.database_url


def check_redis(url: str) -> None:
    """A worker would wait for a mistyped address for ever."""
    import redis

    try:
        with redis.Redis.from_url(url, socket_connect_timeout=5, socket_timeout=5) as connection:
            connection.ping()
    except (redis.RedisError, ValueError) as error:
        raise Invalid(f"Cannot use Redis; check {URLS[1]}. {error}", code="bad_setting") from None


def become_part(*needed_keys: str) -> None:
    """Prepares this process to be the API or a worker, on servers that the settings name."""
    import citewell_migrations

    load_settings()
    values = environment()
    if missing := [name for name in URLS if name not in values]:
        raise Invalid(f"Set {' and '.join(missing)}, or use `citewell serve`.", code="bad_setting")
    if (citewell_migrations.current(values[URLS[0]]) or "") < citewell_migrations.newest():
        raise Invalid("The database's tables are missing or out of date. Run `citewell migrate`.")
    check_redis(values[URLS[1]])
    if missing := [name for name in needed_keys if name not in values]:
        home = make_home()
        os.environ.update(keys(home))
        print(
            f"Using the keys in {home}. On several machines, set {' and '.join(missing)} alike on all.",
            file=sys.stderr,
        )
