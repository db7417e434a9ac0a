"""The world as a process of its own, so that its CPU time is counted apart."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

import httpx
import psutil

from tests.world.exchange import Options, Request
from tests.world.world import Observed


class WorldProcess(Observed):
    """Serves a data folder, or the default corpus. The keyword arguments are the fields of `Options`."""

    def __init__(self, data: Path | str | None = None, **options: Any) -> None:
        self._arguments = ["--data", str(Path(data).resolve())] if data else []
        self._options = Options(**options)

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.world", "--until-input-ends", *self._arguments],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pid = self._process.pid
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"The world did not start: exit code {self._process.wait()}")
        self.url = json.loads(line)["SEARXNG_URL"]
        self._client = httpx.Client(base_url=f"{self.url}/world", timeout=60, trust_env=False)
        self.configure(**vars(self._options))
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
        self._process.communicate(timeout=30)

    def _call(self, name: str, body: dict[str, Any] | None = None, **params: str | None) -> Any:
        given = {key: value for key, value in params.items() if value}
        return self._client.post(name, json=body, params=given).raise_for_status().json()

    def ledger(self, service: str | None = None) -> list[Request]:
        return [Request(**entry) for entry in self._call("ledger", service=service)]

    def clear(self) -> None:
        self._call("clear")

    def configure(self, **options: Any) -> None:
        self._call("configure", options)

    def url_of(self, document_id: str) -> str:
        return self._call("document", id=document_id)["url"]

    def kind_of(self, document_id: str) -> str:
        return self._call("document", id=document_id)["kind"]

    def cpu_seconds(self) -> float:
        times = psutil.Process(self.pid).cpu_times()
        return times.user + times.system
