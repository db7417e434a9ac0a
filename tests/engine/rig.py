import ast
import subprocess
import sys

from citewell.settings import load_settings
from citewell.store import events, fleet, steps
from citewell.store.db import Store, new_id
from tests.support import ROOT, clean_environment, eventually


class Rig:
    """Puppet workers on a database, and ways to give them steps and see what became of those."""

    def __init__(self, env, folder):
        self.folder = folder
        self.diary = folder / "diary"
        self.diary.touch()
        self.env = clean_environment(env | {"PUPPET_DIARY": self.diary, "PYTHONPATH": ROOT})
        self.store = Store(load_settings(self.env))
        self.workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self.store.close()
        print(self.log())

    def start(self, count=1, **env):
        with (self.folder / "log").open("a") as log:
            command = [sys.executable, "-m", "tests.engine.puppet"]
            new = [subprocess.Popen(command, env=self.env | env, stderr=log) for _ in range(count)]
        self.workers += new
        up = lambda: {worker.pid for worker in self.store.call(fleet.workers)}  # noqa: E731
        eventually(lambda: all(worker.pid in up() or worker.poll() is not None for worker in new))
        return new[0]

    def log(self):
        return "".join(log.read_text() for log in self.folder.glob("log"))

    def sql(self, sql, *params):
        return self.store.call(lambda tx: tx.all(sql, params))

    def job(self, owner="admin", batch=None):
        return new_job(self.store, owner, batch)

    def add(self, job=None, kind="plain", **script):
        return self.add_all(job, [script], kind)[0]

    def add_all(self, job, scripts, kind="plain"):
        row = self.job_row(job) if job else {"owner": "admin", "batch_id": None}
        given = {"owner": row["owner"], "job_id": job, "priority": int(bool(row["batch_id"]))}
        return self.store.call(lambda tx: [steps.add(tx, kind, script, **given) for script in scripts])

    def step(self, step_id):
        return self.sql("SELECT * FROM steps WHERE id = %s", step_id)[0]

    def job_row(self, job):
        return self.sql("SELECT * FROM jobs WHERE id = %s", job)[0]

    def reach(self, step_id, state, timeout=30):
        eventually(lambda: self.step(step_id)["state"] == state, timeout)
        return self.step(step_id)

    def events(self, job, type):
        return [event.data for event in self.store.call(events.read, job) if event.type == type]

    def noted(self, what, *step_ids):
        lines = map(ast.literal_eval, self.diary.read_text().split("\n")[:-1])
        return [line for line in lines if line["what"] == what and line["step"] in step_ids]


def new_job(store, owner="admin", batch=None):
    job = new_id("job")
    with store.transaction() as tx:
        tx.execute(
            """INSERT INTO jobs (id, owner, batch_id, topic, options, status)
               VALUES (%s, %s, %s, 'Tides', '{}', 'running')""",
            (job, owner, batch),
        )
    return job
