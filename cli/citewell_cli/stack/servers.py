"""A private Postgres and Redis under a folder. They listen on sockets that only their owner can reach."""

import hashlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from citewell.errors import Unavailable
from citewell_cli.stack import programs
from citewell_cli.stack.account import account_for
from citewell_cli.stack.process import Process, last_error

_REDIS_SOCKET = "redis.sock"


def socket_folder(home: Path) -> Path:
    """A socket's path must be short, and ours also goes into URLs."""
    if re.fullmatch(r"[\w./-]{1,75}", str(home), re.ASCII):
        return home / "sockets"
    return Path("/tmp") / f"citewell-{os.geteuid()}-{hashlib.sha256(bytes(home)).hexdigest()[:16]}"


def urls(home: Path, database: str = "postgres", number: int = 0) -> dict[str, str]:
    """The settings that reach the servers under this folder."""
    sockets = socket_folder(home)
    return {
        "CITEWELL_DATABASE_URL": f"postgresql://citewell@/{database}?host={sockets}&port=5432",
        "CITEWELL_REDIS_URL": f"unix://{sockets / _REDIS_SOCKET}?db={number}",
    }


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        return connection.connect_ex(str(path)) == 0


class Servers:
    """Making one installs the programs and creates the database files, where they are missing."""

    def __init__(
        self,
        home: Path,
        postgres_options: Sequence[str] = (),
        redis_options: Sequence[str] = (),
        new_version: int | None = None,
    ) -> None:
        self.home = home
        self._data = home / "postgres"
        self._sockets = socket_folder(home)
        self._logs = home / "logs"
        self._logs.mkdir(mode=0o700, parents=True, exist_ok=True)
        version = self._data / "PG_VERSION"
        self.programs = programs.postgres(home, int(version.read_text()) if version.exists() else new_version)
        redis = programs.redis(home)
        self._account = account = account_for(self._data, self.programs, redis)
        self._options = {"cwd": "/", "env": {"LC_ALL": "C", "PATH": os.defpath}, **account.options}
        account.make_private(self._sockets)
        if not version.exists():
            self._create()
        self.postgres = Process(
            "Postgres",
            [
                *account.launcher,
                *(str(self.programs / "postgres"), "-D", str(self._data), "-k", str(self._sockets)),
                *("--listen_addresses=", "--unix_socket_permissions=0700", "--max_connections=300"),
                *("--jit=off", *postgres_options),
            ],
            log=self._logs / "postgres.log",
            is_ready=self._postgres_is_ready,
            stop_signal=signal.SIGINT,
            orphan_signal=signal.SIGINT,
            **self._options,
        )
        self.redis = Process(
            "Redis",
            [
                *account.launcher,
                *(str(redis), "--port", "0", "--unixsocket", str(self._sockets / _REDIS_SOCKET)),
                *("--unixsocketperm", "700", "--dir", str(self._sockets), "--save", "", *redis_options),
            ],
            log=self._logs / "redis.log",
            is_ready=lambda: _accepts(self._sockets / _REDIS_SOCKET),
            # It holds nothing worth saving.
            stop_signal=signal.SIGKILL,
            **self._options,
        )

    def _create(self) -> None:
        """Builds the files aside, so that an interrupted first start leaves no half of a database."""
        draft, log = self.home / "postgres.new", self._logs / "initdb.log"
        shutil.rmtree(draft, ignore_errors=True)
        self._account.make_private(draft)
        command = [*self._account.launcher, str(self.programs / "initdb"), "-D", str(draft)]
        command += ["--username=citewell", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        with log.open("w") as errors:
            done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=errors, **self._options)
        if done.returncode:
            raise Unavailable(f"Could not create the database: {last_error(log)}", code="not_started")
        draft.rename(self._data)

    def _postgres_is_ready(self) -> bool:
        try:
            lines = (self._data / "postmaster.pid").read_text(errors="replace").splitlines()
        except FileNotFoundError:
            return False
        return lines[:1] == [str(self.postgres.pid)] and lines[-1].strip() == "ready"

    def start_postgres(self, patience_seconds: float = 10) -> None:
        """The processes of a killed Postgres keep its files locked for a moment."""
        deadline = time.monotonic() + patience_seconds
        while True:
            try:
                return self.postgres.restart()
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def start(self) -> None:
        self.redis.start()
        self.start_postgres()
        self.redis.wait_ready()

    def stop(self) -> None:
        self.postgres.stop()
        self.redis.stop()
        shutil.rmtree(self._sockets, ignore_errors=True)
