"""A backup is a ZIP file: Postgres's own dump, the version that wrote it, and the data folder's keys."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import citewell_migrations
from citewell import home as data
from citewell.errors import Conflict, Invalid, Unavailable
from citewell.settings import load_settings
from citewell_cli.stack import programs
from citewell_cli.stack.backend import database, make_home
from citewell_cli.stack.servers import Servers

_DUMP = "database.dump"
_VERSION = "postgres-version"
_KEYS = (data.ADMIN_KEY, data.SECRET_KEY)


def _server_version(url: str) -> int:
    with psycopg.connect(url, connect_timeout=5) as connection:
        return connection.info.server_version // 10_000


def _run(home: Path, program: str, url: str, *arguments: str) -> None:
    parts = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    # Anyone on this machine can read a command line.
    password = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}
    path = programs.postgres(home, _server_version(url)) / program
    command = [str(path), "--no-owner", "--no-acl", "--no-password", f"--dbname={make_conninfo(**parts)}"]
    done = subprocess.run([*command, *arguments], env=os.environ | password, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(done.stderr.strip()[:500] or f"{program} ended with code {done.returncode}.")


def back_up(file: Path) -> None:
    home = make_home()
    if not file.parent.is_dir():
        raise Invalid(f"{file.parent}: no such folder.")
    if not (load_settings().database_url or (home / "postgres").exists()):
        raise Invalid(f"There is nothing to back up in {home}. Check CITEWELL_HOME or CITEWELL_DATABASE_URL.")
    with database() as url, tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as work:
        if not citewell_migrations.current(url):
            raise Invalid("There is nothing to back up: this database has no Citewell tables.")
        dump, draft = Path(work, _DUMP), Path(work, "draft")
        _run(home, "pg_dump", url, "--format=custom", f"--file={dump}")
        draft.touch(0o600)
        with draft.open("wb") as output:
            with zipfile.ZipFile(output, "w") as archive:
                archive.write(dump, _DUMP)
                archive.writestr(_VERSION, str(_server_version(url)))
                for name in _KEYS:
                    if (home / name).exists():
                        archive.write(home / name, name)
            output.flush()
            os.fsync(output.fileno())
        # An earlier backup of the same name survives until this one is whole.
        draft.replace(file)


def restore(file: Path) -> None:
    home = make_home()
    with tempfile.TemporaryDirectory(dir=home, prefix=".restore-") as work:
        dump = Path(work, _DUMP)
        try:
            with zipfile.ZipFile(file) as archive, archive.open(_DUMP) as packed, dump.open("wb") as output:
                shutil.copyfileobj(packed, output)
                version = int(archive.read(_VERSION))
                keys = {name: archive.read(name) for name in _KEYS if name in archive.namelist()}
        except (zipfile.BadZipFile, KeyError, ValueError):
            raise Invalid(f"{file} is damaged, or was not written by `citewell backup`.") from None
        if not load_settings().database_url:
            _create_at_least(home, version)
        with database() as url:
            if citewell_migrations.current(url):
                raise Conflict(
                    "This database is already in use. Restore into a new CITEWELL_HOME, or give an empty "
                    "database in CITEWELL_DATABASE_URL."
                )
            if _server_version(url) < version:
                raise Invalid(f"{file} needs Postgres {version} or newer.")
            _run(home, "pg_restore", url, "--single-transaction", "--exit-on-error", str(dump))
            for name, key in keys.items():
                Path(work, name).touch(0o600)
                Path(work, name).write_bytes(key)
                if (home / name).exists() and (home / name).read_bytes() != key:
                    (home / name).replace(home / f"{name}.before-restore")
                Path(work, name).replace(home / name)


def _create_at_least(home: Path, version: int) -> None:
    """A dump does not load into an older Postgres than the one that wrote it."""
    if not (home / "postgres").exists():
        usual = programs.major_version(programs.postgres(home) / "postgres")
        Servers(home, new_version=max(usual, version))
