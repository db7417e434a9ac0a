"""Files that are uploaded only for a job go when it does."""

import pytest

from citewell import Client
from citewell.store import documents
from tests.api.helpers import refusal
from tests.support import eventually


@pytest.fixture
def client(api, user):
    with Client(api.url, user.key) as opened:
        yield opened


@pytest.fixture
def note(tmp_path):
    (tmp_path / "note.md").write_text("The kiln is hot.")
    return tmp_path / "note.md"


def stored(client):
    return [document.name for document in client.documents()]


def test_a_file_goes_with_the_last_job_that_names_it(client, note):
    first, second = (client.submit("How hot?", files=[note]) for _ in range(2))
    client.cancel(second.id)
    follow_up = client.submit("And why?", parent=second.id)
    for job in (second, first, follow_up):
        assert stored(client) == ["note.md"]
        client.delete(job.id)
    assert stored(client) == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_was_also_uploaded_to_keep_stays(client, note, order):
    for action in [lambda: client.upload(note), lambda: client.submit("How hot?", files=[note])][::order]:
        action()
    client.delete(next(client.jobs()).id)
    assert stored(client) == ["note.md"]


def test_an_upload_waits_a_day_for_its_job(api, client, note):
    job = client.submit("How hot?", files=[note])
    [document] = client.upload(note, temporary=True)
    client.delete(job.id)
    api.store.call(documents.drop_unused)
    assert stored(client) == ["note.md"]
    aging = "UPDATE document_uses SET created_at = now() - interval '25 hours' WHERE document_id = %s"
    api.store.call(lambda tx: tx.execute(aging, (document.id,)))
    api.api.restart()
    eventually(lambda: stored(client) == [])


def test_a_batch_keeps_the_files_that_it_names(client, note):
    job = client.submit("How hot?", files=[note])
    client.submit_batch(["Why?"], documents=[next(client.documents()).id])
    client.delete(job.id)
    assert stored(client) == ["note.md"]


def test_a_collection_takes_no_temporary_file(user):
    reply = user.post("/v1/documents", files={"file": b"a"}, data={"collection": "a", "temporary": True})
    assert "temporary" in refusal(reply, 422)
