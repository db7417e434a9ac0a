"""Who runs the private servers. Postgres refuses to run as root, so root borrows another account."""

import os
import pwd
import shutil
import stat
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from citewell.errors import Invalid


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int
    launcher: list[str] = field(default_factory=list)
    """Goes before the command."""
    options: dict[str, Any] = field(default_factory=dict)
    """For `subprocess.Popen`."""

    def make_private(self, folder: Path) -> None:
        """Makes a folder that only this account can enter, and refuses one that a stranger planted."""
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (self.uid, os.geteuid()):
            raise Invalid(f"{folder} belongs to another user. Remove it, or choose another CITEWELL_HOME.")
        os.chown(folder, self.uid, -1)
        folder.chmod(0o700)


def _borrowed(data: Path) -> pwd.struct_passwd:
    if data.exists() and data.stat().st_uid != 0:
        return pwd.getpwuid(data.stat().st_uid)
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def account_for(data: Path, *programs: Path) -> Account:
    if os.geteuid() != 0:
        return Account(os.geteuid(), os.getegid())
    user, home = _borrowed(data), data.parent
    uid, gid = user.pw_uid, user.pw_gid
    above = {folder for path in (data, *programs) for folder in path.parents}
    closed = {folder for folder in above if not folder.stat().st_mode & stat.S_IXOTH}
    if closed and (launcher := _passing_launcher(uid, gid)):
        return Account(uid, gid, launcher)
    if closed - {home}:
        raise Invalid(
            f"Postgres cannot run as root, and {user.pw_name} cannot enter {min(closed - {home})}. "
            "Run as an ordinary user, or choose another CITEWELL_HOME."
        )
    # Others may then pass through the data folder, but not list it. All in it is private by its own mode.
    home.chmod(home.stat().st_mode | stat.S_IXOTH)
    return Account(uid, gid, options={"user": uid, "group": gid, "extra_groups": []})


def _passing_launcher(uid: int, gid: int) -> list[str] | None:
    """Lets the servers alone through root's private folders, where the system allows that."""
    identity = [f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--securebits=+no_setuid_fixup"]
    if setpriv := shutil.which("setpriv"):
        # Containers often withhold the narrower of the two.
        for capability in ("+dac_read_search", "+dac_override"):
            launcher = [setpriv, *identity, f"--inh-caps={capability}", f"--ambient-caps={capability}"]
            holds_it = ["grep", "-q", "CapAmb.*[1-9]", "/proc/self/status"]
            if subprocess.run([*launcher, *holds_it], capture_output=True).returncode == 0:
                return launcher
    return None
