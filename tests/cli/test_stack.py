"""The commands that start processes, from a new data folder."""

import json
import signal
import stat
import threading
from pathlib import Path

import httpx
import psutil
import pytest

from citewell import Client, home
from citewell.client import Unreachable
from citewell.errors import Unavailable
from citewell_cli.stack.process import Process, free_port
from tests.support import Cli, eventually
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"]


def ask_and_hold(cli, world, marker):
    """Starts a job and returns once it is waiting for the model."""
    process = cli.start("ask", f"{FACT.question} {marker}", "--depth", "quick", "-q")
    world.wait_for(lambda call: call.service == "model" and marker in call.prompt, timeout=90)
    return process


def holding(world, gates):
    def hold(call):
        return next((Reply(until=gate) for marker, gate in gates.items() if marker in call.prompt), None)

    return world.script("model", hold)


def test_asks_share_one_stack_that_ends_with_the_last_however_they_end(alone, world):
    gates = {marker: threading.Event() for marker in ("Aardvark", "Bandicoot", "Capybara")}
    with holding(world, gates):
        first, second = (
            alone.start("ask", f"{FACT.question} {name}", "--depth", "quick", "-q")
            for name in ("Aardvark", "Bandicoot")
        )
        for name in ("Aardvark", "Bandicoot"):
            world.wait_for(
                lambda call, name=name: call.service == "model" and name in call.prompt, timeout=90
            )
        third = ask_and_hold(alone, world, "Capybara")
        worker = alone.process("citewell_worker.main")

        gates["Aardvark"].set()
        assert FACT.answered_in(first.communicate(timeout=90)[0])
        third.send_signal(signal.SIGINT)
        assert "cancelled" in third.communicate(timeout=30)[1]
        assert (first.returncode, third.returncode) == (0, 130)
        assert worker.is_running()

        second.kill()
        eventually(lambda: not alone.processes())
        gates["Bandicoot"].set()

    [unfinished] = json.loads(alone("jobs", "--search", "Bandicoot", "--json").stdout)
    assert FACT.answered_in(alone("jobs", "watch", unfinished["id"]).stdout)
    eventually(lambda: not alone.processes(), timeout=5)


def test_serve_restarts_its_parts_and_its_data_survives_a_backup(alone, tmp_path, monkeypatch):
    folder, port = Path(alone.env["CITEWELL_HOME"]), free_port()
    serve = alone.start("serve", "--port", port, env={"CITEWELL_LOG_LEVEL": "error"})
    assert f"http://127.0.0.1:{port}" in serve.stdout.readline()
    link = serve.stdout.readline().split()[-1]
    assert httpx.get(link, trust_env=False).status_code < 400
    assert "already serving" in alone("serve", "--port", free_port(), code=1).stderr

    for name in ("admin.key", "secret.key", "postgres", "logs", "run"):
        assert stat.S_IMODE((folder / name).stat().st_mode) & 0o077 == 0, name
    for server in (alone.process("bin/postgres"), alone.process("redis.sock")):
        assert not server.net_connections("inet")
        sockets = Path(next(one.laddr for one in server.net_connections("unix") if one.laddr)).parent
        assert stat.S_IMODE(sockets.stat().st_mode) == 0o700

    words = ("bin/postgres", "redis.sock", "citewell_api.main", "citewell_worker.main")
    monkeypatch.setenv("CITEWELL_HOME", str(folder))
    with Client() as client:
        job = client.submit(FACT.question, depth="quick", confirm=True)
        assert client.wait(job.id).status == "awaiting_approval"
        killed = [alone.process(word) for word in words]
        for process in killed:
            process.kill()
        eventually(lambda: all(alone.process(word) not in (None, *killed) for word in words))
        client.job(job.id)
        client.approve(job.id)
        assert client.wait(job.id).status == "completed"
        report = client.report(job.id)

    alone("backup", "saved.zip")
    assert stat.S_IMODE((tmp_path / "saved.zip").stat().st_mode) == 0o600
    assert "already in use" in alone("restore", "saved.zip", code=1).stderr
    serve.kill()
    eventually(lambda: not alone.processes())
    with pytest.raises(Unreachable, match="No server is running"):
        Client()

    with Cli(alone.env | {"CITEWELL_HOME": tmp_path / "new"}, cwd=tmp_path) as elsewhere:
        elsewhere("restore", "saved.zip")
        assert json.loads(elsewhere("jobs", "report", job.id, "--json").stdout) == report.model_dump(
            mode="json"
        )
    for name in (home.ADMIN_KEY, home.SECRET_KEY):
        assert (tmp_path / "new" / name).read_text() == (folder / name).read_text()


def test_the_parts_run_separately_on_given_servers(servers, world, tmp_path):
    port = free_port()
    with Cli(world.env | servers.fresh(migrated=False) | {"CITEWELL_HOME": tmp_path / "home"}) as cli:
        assert "citewell migrate" in cli("api", code=1).stderr
        cli("migrate")
        cli("worker", "--check", code=1)
        api, worker = cli.start("api", "--port", port), cli.start("worker")
        eventually(lambda: psutil.Process(api.pid).net_connections("tcp"), timeout=60)
        answer = cli(
            "ask", FACT.question, "--depth", "quick", env={"CITEWELL_URL": f"http://127.0.0.1:{port}"}
        )
        assert FACT.answered_in(answer.stdout)
        cli("worker", "--check")
        worker.terminate()
        assert worker.wait(30) == 0
    assert not (tmp_path / "home" / "postgres").exists()


def test_a_part_that_cannot_start_gives_this_runs_error(tmp_path):
    (tmp_path / "log").write_text("Error: from another day\n")
    for output, cause in [
        ("echo FATAL: no disk; echo stopped", "FATAL: no disk"),
        ("echo stopped", "stopped"),
    ]:
        part = Process("A part", ["sh", "-c", output], log=tmp_path / "log", is_ready=lambda: False)
        with pytest.raises(Unavailable, match=f"A part did not start: {cause} "):
            part.restart()
        part.stop()


def test_what_a_part_started_ends_with_it(tmp_path):
    part = Process("A part", ["sh", "-c", "sleep 600 & wait"], log=tmp_path / "log")
    part.start()
    [grandchild] = eventually(psutil.Process(part.pid).children)
    part.kill()
    eventually(lambda: not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE)
