import subprocess
import sys
from pathlib import Path

import psutil

from citewell_cli.stack.servers import socket_folder
from tests.support.environment import clean_environment


class Cli:
    """Runs `citewell` as a user would, in its own process, with these settings."""

    def __init__(self, env, cwd=None):
        self.env = clean_environment(env)
        self.cwd = cwd
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.communicate()

    def start(self, *arguments, env=None):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "citewell_cli", *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, code=0, input="", env=None):
        process = self.start(*arguments, env=env)
        stdout, stderr = process.communicate(input, timeout=150)
        self._started.remove(process)
        assert process.returncode == code, stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def processes(self):
        """Every live process that belongs to this data folder."""
        home, found = self.env["CITEWELL_HOME"], []
        folders = (f"{home}/", f"{socket_folder(Path(home))}/")
        for process in psutil.process_iter(["environ", "cwd", "status"]):
            facts = process.info
            inherited = (facts["environ"] or {}).get("CITEWELL_HOME") == home
            if facts["status"] != psutil.STATUS_ZOMBIE and (
                inherited or f"{facts['cwd']}/".startswith(folders)
            ):
                found.append(process)
        return found

    def process(self, word):
        """The one with this word in its command line, or None."""
        for process in self.processes():
            try:
                if word in " ".join(process.cmdline()):
                    return process
            except psutil.NoSuchProcess:
                continue
        return None
