"""The API and the workers as child processes."""

import socket
import time
from typing import Any

from citewell.errors import Invalid
from citewell_cli.stack.process import Process, python


def local_host(host: str) -> str:
    """Where this machine reaches a server that listens on `host`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def local_url(host: str, port: int) -> str:
    host = local_host(host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = (error.strerror or str(error)).split(" (while")[0]
        raise Invalid(f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port.") from None


def api(host: str, port: int, **options: Any) -> Process:
    def listens() -> bool:
        try:
            socket.create_connection((local_host(host), port), timeout=1).close()
        except OSError:
            return False
        return True

    command = python("citewell_api.main", "--host", host, "--port", str(port))
    return Process("The API", command, is_ready=listens, **options)


def worker(*arguments: str, **options: Any) -> Process:
    def has_joined() -> bool:
        import psycopg

        time.sleep(0.03)
        with psycopg.connect(options["env"]["CITEWELL_DATABASE_URL"], connect_timeout=5) as connection:
            query = "SELECT FROM workers WHERE host = %s AND pid = %s AND alive_until > now()"
            return connection.execute(query, (socket.gethostname(), process.pid)).rowcount > 0

    process = Process("A worker", python("citewell_worker.main", *arguments), is_ready=has_joined, **options)
    return process
