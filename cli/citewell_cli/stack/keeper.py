"""The process behind a `Share`. It reports a failed start on standard output, and success by closing it."""

import fcntl
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from citewell_cli.stack import parts
from citewell_cli.stack.backend import Backend, fingerprints
from citewell_cli.stack.process import free_port, trim
from citewell_cli.stack.servers import Servers
from citewell_cli.stack.sharing import SERVERS, announce, lock_file
from citewell_cli.stack.supervisor import Supervisor, exit_on_signals

_STOP_SECONDS = 2

Started = tuple[dict[str, Any], Callable[[], None]]


def _start_servers(home: Path, exits: ExitStack) -> Started:
    servers = Servers(home)
    exits.callback(servers.stop)
    servers.start()
    return {"programs": str(servers.programs)}, Supervisor([servers.postgres, servers.redis]).run


def _start_parts(home: Path, exits: ExitStack) -> Started:
    backend = exits.enter_context(Backend(home))
    backend.migrate()
    port = free_port()
    options: dict[str, Any] = {"env": {"CITEWELL_LOG_FORMAT": "text", **backend.environment()}}
    api = parts.api("127.0.0.1", port, log=home / "logs" / "api.log", **options)
    # Nobody waits for the steps in flight any more. SIGINT hands them back for the next start.
    worker = parts.worker(log=home / "logs" / "worker.log", stop_signal=signal.SIGINT, **options)
    supervisor = Supervisor([api, worker], backend.ensure)
    exits.callback(supervisor.stop, _STOP_SECONDS)
    supervisor.start()
    facts = {"url": parts.local_url("127.0.0.1", port), "key": backend.admin_key, "settings": fingerprints()}
    return facts, supervisor.run


def _exit_after_last_user(home: Path, name: str) -> None:
    # The descriptor is never closed: a new user waits until this process has gone.
    with lock_file(home, f"{name}.users") as users:
        fcntl.flock(os.dup(users.fileno()), fcntl.LOCK_EX)
    os.kill(os.getpid(), signal.SIGTERM)


def main(name: str, home: Path, start_lock: int) -> None:
    exit_on_signals()
    threading.Thread(target=_exit_after_last_user, args=(home, name), daemon=True).start()
    (home / "logs").mkdir(mode=0o700, exist_ok=True)
    for log in (home / "logs").glob("*.log"):
        trim(log)
    # The announcement goes last, so that its end means that everything has stopped.
    with ExitStack() as announcement, ExitStack() as exits:
        try:
            facts, run = (_start_servers if name == SERVERS else _start_parts)(home, exits)
        except Exception as error:
            from citewell_cli.main import explain

            print(explain(error))
            return
        announcement.enter_context(announce(home, name, facts))
        os.close(start_lock)
        with (home / "logs" / "stack.log").open("ab") as output:
            os.dup2(output.fileno(), 2)
            os.dup2(output.fileno(), 1)
        run()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
