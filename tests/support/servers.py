import functools
import itertools
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import psycopg

import citewell_migrations
from citewell_cli.stack import programs
from citewell_cli.stack.servers import Servers, urls


@functools.cache
def put_servers_on_path():
    """Where they must be downloaded, that happens once and not for every data folder."""
    cache = Path(sys.prefix)
    folders = [programs.postgres(cache), programs.redis(cache).parent]
    downloaded = [str(folder) for folder in folders if folder.is_relative_to(cache)]
    os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *downloaded])


class TestServers(Servers):
    """A Postgres and a Redis in a folder of their own, so that test runs never meet."""

    __test__ = False

    def __init__(self, durable=False):
        put_servers_on_path()
        options = [] if durable else ["--fsync=off", "--full_page_writes=off"]
        super().__init__(Path(tempfile.mkdtemp(prefix="citewell-")), options, ["--databases", "4096"])
        self._numbers = itertools.count(1)
        self._migrated = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash_postgres()
        self.stop()
        shutil.rmtree(self.home, ignore_errors=True)

    def crash_postgres(self):
        """Ends it with no checkpoint. `start_postgres` brings it back."""
        self.postgres.send(signal.SIGQUIT)
        self.postgres.wait(30)

    def _execute(self, sql):
        with psycopg.connect(urls(self.home)["CITEWELL_DATABASE_URL"], autocommit=True) as connection:
            connection.execute(sql)

    def fresh(self, migrated=True):
        """The settings of a new database and an empty Redis database."""
        if migrated and not self._migrated:
            citewell_migrations.upgrade(urls(self.home, "template1")["CITEWELL_DATABASE_URL"])
            self._migrated = True
        number = next(self._numbers)
        self._execute(f"CREATE DATABASE test_{number} TEMPLATE template{int(migrated)}")
        return urls(self.home, f"test_{number}", number)

    def drop(self, values):
        name = psycopg.conninfo.conninfo_to_dict(values["CITEWELL_DATABASE_URL"])["dbname"]
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")
