"""Schemathesis against the API's own description. No worker runs, so no generated address is ever called."""

import os
import threading

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from citewell.schemas.jobs import Status
from citewell.store import lifecycle
from tests.api.helpers import belongings
from tests.support import Stack, no_search

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def end_all_work(tx):
    for job in tx.all("SELECT id FROM jobs WHERE finished_at IS NULL AND batch_id IS NULL"):
        lifecycle.end(tx, job["id"], Status.CANCELLED)
    failed = tx.all(
        """UPDATE steps SET state = 'failed', finished_at = now(), error = %s
           WHERE job_id IS NULL AND finished_at IS NULL RETURNING id""",
        ({"code": "conflict", "message": "No worker runs."},),
    )
    tx.wake_ups |= {f"step_{step['id']}" for step in failed}


@pytest.fixture
def lonely(servers):
    """A stack in which work ends at once, so that no route waits for a worker."""
    with Stack(no_search(), workers=0, servers=servers) as stack:
        stack.values = belongings(stack, stack.http, "quokka")
        done = threading.Event()

        def sweep():
            while not done.wait(0.05):
                stack.store.call(end_all_work)

        sweeper = threading.Thread(target=sweep)
        sweeper.start()
        yield stack
        done.set()
        sweeper.join()


def test_the_description_has_examples_and_no_page_loads_from_elsewhere(api):
    submit = api.http.get("/v1/openapi.json").json()["paths"]["/v1/jobs"]["post"]
    for example in submit["requestBody"]["content"]["application/json"]["examples"].values():
        assert api.http.post("/v1/jobs", json=example["value"]).status_code == 202
    assert submit["responses"]["422"]["content"]["application/json"]["schema"]["$ref"].endswith("/Error")
    assert {api.http.get(path).status_code for path in ("/docs", "/redoc")} == {404}


def fuzz(stack, operation):
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @hypothesis.given(strategies.one_of(modes), strategies.booleans())
    @hypothesis.settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    def run(case, real):
        if real and case.path_parameters:
            case.path_parameters = {
                name: stack.values.get(name, value) for name, value in case.path_parameters.items()
            }
        if real and isinstance(case.body, dict) and "model" in case.body:
            case.body["model"] = "citewell-search"
        if case.query and "wait" in case.query:
            case.query["wait"] = 0
        case.call_and_validate(stack.url, headers={"Authorization": f"Bearer {stack.key}"}, checks=CHECKS)

    run()


def test_no_request_gets_a_server_error_or_a_reply_outside_the_description(lonely):
    schema = schemathesis.openapi.from_dict(lonely.http.get("/v1/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 40
    for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
        fuzz(lonely, operation)
    assert "Traceback" not in lonely.logs()
