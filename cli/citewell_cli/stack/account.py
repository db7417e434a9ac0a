"""Who runs the private servers. Postgres refuses to run as root, so root borrows another account."""

import os
import pwd
import shutil
import stat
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
    user = _borrowed(data)
    uid, gid = user.pw_uid, user.pw_gid
    # Others may pass through the data folder, but not list it. Everything in it is private by its own mode.
    data.parent.chmod(data.parent.stat().st_mode | stat.S_IXOTH)
    above = [folder for path in (data, *programs) for folder in path.parents]
    closed = [folder for folder in above if not folder.stat().st_mode & stat.S_IXOTH]
    if not closed:
        return Account(uid, gid, options={"user": uid, "group": gid, "extra_groups": []})
    if not (setpriv := shutil.which("setpriv")):
        raise Invalid(f"Postgres cannot run as root, and {user.pw_name} cannot enter {closed[0]}.")
    # Rather than open one of the user's folders to everyone, let these two processes through it.
    capability = "+dac_read_search" if _root_holds(2) else "+dac_override"
    identity = [f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--securebits=+no_setuid_fixup"]
    return Account(uid, gid, [setpriv, *identity, f"--inh-caps={capability}", f"--ambient-caps={capability}"])


def _root_holds(capability: int) -> bool:
    """Containers often withhold the narrower of the two capabilities."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "CapEff" in line)
    return bool(int(line.split()[1], 16) >> capability & 1)
