"""Finds Postgres and Redis on this machine, or installs conda-forge's builds in the data folder."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from citewell.errors import Unavailable
from citewell.settings import load_settings

OLDEST_POSTGRES = 15
OLDEST_REDIS = 7
_DOWNLOADED_POSTGRES = 17
# Where Debian, Red Hat and Homebrew keep the programs that they leave off the PATH.
_POSTGRES_FOLDERS = ["usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql@*/bin"]


def major_version(program: Path) -> int:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    except OSError:
        return 0
    found = re.search(r"\d+", said)
    return int(found[0]) if found else 0


def _installed(*names: str, folders: list[str]) -> Iterator[Path]:
    if load_settings().download_servers:
        return
    for name in names:
        if found := shutil.which(name):
            yield Path(found)
        for pattern in folders:
            yield from sorted(Path("/").glob(f"{pattern}/{name}"), reverse=True)


def postgres(home: Path, version: int | None = None) -> Path:
    """The folder of Postgres's programs. Existing data needs the major version that wrote it."""
    prefix = home / "programs" / f"postgresql-{version or _DOWNLOADED_POSTGRES}"
    if not _is_complete(prefix):
        for program in _installed("postgres", folders=_POSTGRES_FOLDERS):
            major, folder = major_version(program), program.resolve().parent
            if major >= OLDEST_POSTGRES and version in (None, major) and (folder / "initdb").exists():
                return folder
        _download(prefix, f"postgresql {version or _DOWNLOADED_POSTGRES}.*")
    return prefix / "bin"


def redis(home: Path) -> Path:
    prefix = home / "programs" / "valkey"
    if not _is_complete(prefix):
        for program in _installed("valkey-server", "redis-server", folders=[]):
            if major_version(program) >= OLDEST_REDIS:
                return program
        _download(prefix, "valkey-server")
    return prefix / "bin" / "valkey-server"


def _is_complete(prefix: Path) -> bool:
    """The programs have their own path built in, so a folder that has moved is installed again."""
    mark = prefix / "installed-at"
    return mark.exists() and mark.read_bytes() == bytes(prefix)


def _download(prefix: Path, package: str) -> None:
    import rattler

    name, cache = package.split()[0], prefix.parent / "cache"
    print(f"Downloading {name} from conda-forge, this once...", file=sys.stderr, flush=True)

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    shutil.rmtree(prefix, ignore_errors=True)
    # Under root, another account runs these programs.
    umask = os.umask(0o022)
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        raise Unavailable(
            f"Could not download {name} from conda-forge ({str(error).splitlines()[0]}). Install Postgres "
            "and Redis yourself, or set CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL.",
            code="not_started",
        ) from error
    finally:
        os.umask(umask)
        shutil.rmtree(cache, ignore_errors=True)
    (prefix / "installed-at").write_bytes(bytes(prefix))
