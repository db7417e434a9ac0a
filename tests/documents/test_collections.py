import random
import secrets

import pytest
from click.testing import CliRunner

from citewell.errors import Invalid
from citewell.schemas.documents import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES
from citewell.store import documents
from citewell_cli.commands.collections import command
from citewell_worker import knowledge
from citewell_worker.text.document import MAX_BYTES
from tests.support import eventually
from tests.text import samples


@pytest.fixture
def name(stack):
    return stack.client.create_collection(f"手册 {secrets.token_hex(4)}").name


def upload(stack, file_name, data, **fields):
    reply = stack.http.post("/v1/documents?wait=60", files={"file": (file_name, data)}, data=fields)
    assert reply.status_code == 202, reply.text
    return reply.json()


def fill(stack, name, files):
    parts = [("file", item) for item in files.items()]
    added = stack.http.post("/v1/documents/bulk", files=parts, data={"collection": name}).json()["data"]
    eventually(lambda: not stack.client.collection(name).counts.pending, timeout=120)
    return added


def found(stack, name, query):
    return [match.name for match in stack.client.search_collection(name, query)]


def pages_holding(stack, words):
    return stack.store.call(
        lambda tx: tx.value("SELECT count(*) FROM pages WHERE strpos(text, %s) > 0", (words,))
    )


def test_an_upload_becomes_a_page_once_and_goes_when_deleted(stack):
    data = samples.word("年报", "The quokka fund grew.")
    document = upload(stack, "报告/年报.docx", data)
    assert (document["name"], document["status"], document["kind"]) == ("报告/年报.docx", "ready", "docx")
    assert (
        stack.http.get(f"/v1/pages/{document['page_id']}").json()["text"] == "# 年报\n\nThe quokka fund grew."
    )
    assert upload(stack, "报告/年报.docx", data) == document
    assert (
        stack.store.call(lambda tx: tx.all("SELECT 1 FROM uploads WHERE document_id = %s", (document["id"],)))
        == []
    )
    stack.client.delete_document(document["id"])
    assert stack.http.get(f"/v1/documents/{document['id']}").status_code == 404
    assert pages_holding(stack, "quokka fund") == 0


def test_a_collection_is_searched_in_both_languages_and_a_bad_file_stops_no_other(stack, name):
    files = {
        "leave.md": b"# Leave\n\nParents may take twenty weeks.",
        "scan.pdf": samples.blank_pdf(1, pictures=True),
        "差旅.txt": "員工出差的住宿費每晚不得超過八百元。".encode(),
        "manual.pdf": samples.pdf("#lorem(3000)\n#pagebreak()\nThe boiler is serviced in May."),
    }
    assert [document["name"] for document in fill(stack, name, files)] == list(files)
    assert dict(stack.client.collection(name).counts) == {"pending": 0, "ready": 3, "failed": 1}
    [failed] = stack.client.documents(collection=name, status="failed")
    assert (failed.name, failed.error.code) == ("scan.pdf", "scanned")
    assert found(stack, name, "How many weeks can a parent take?") == ["leave.md"]
    assert found(stack, name, "住宿费标准") == ["差旅.txt"]
    assert found(stack, name, "zeppelin") == found(stack, name, "the ' & | %s") == []
    [match] = stack.client.search_collection(name, "boiler servicing")
    assert "serviced in May" in match.text
    assert match.pdf_page > 1
    assert stack.store.call(knowledge.names, "admin", [name], 10) == ["leave.md", "manual.pdf", "差旅.txt"]


def test_the_last_of_several_quick_replacements_wins(stack, name):
    for word in ("aardvark", "bandicoot", "capybara"):
        stack.http.post("/v1/documents", files={"file": ("a.txt", word.encode())}, data={"collection": name})
    [document] = stack.client.documents(collection=name)
    assert stack.client.document(document.id, wait=True).status == "ready"
    assert (found(stack, name, "capybara"), found(stack, name, "aardvark bandicoot")) == (["a.txt"], [])
    assert pages_holding(stack, "aardvark") == pages_holding(stack, "bandicoot") == 0
    stack.client.delete_collection(name)
    assert pages_holding(stack, "capybara") == 0


def test_a_report_still_opens_its_citations_after_its_collection_has_gone(stack, name):
    upload(stack, "ferry.md", b"The Skarn ferry carries 412 passengers on each crossing.", collection=name)
    request = {
        "topic": "How many passengers does the Skarn ferry carry?",
        "collections": [name],
        "depth": "quick",
    }
    job = f"/v1/jobs/{stack.http.post('/v1/jobs', json=request).json()['id']}"
    assert stack.http.get(f"{job}?wait=90").json()["status"] == "completed"
    stack.client.delete_collection(name)
    citation = stack.http.get(f"{job}/report").json()["claims"][0]["citations"][0]
    text = stack.http.get(f"/v1/pages/{citation['page_id']}").json()["text"]
    assert "412" in text[citation["start"] : citation["end"]]
    stack.http.delete(job)
    assert pages_holding(stack, "Skarn ferry carries") == 0


def test_a_key_sees_only_its_own(stack, name):
    document = upload(stack, "pay.txt", b"Salaries are secret.", collection=name)
    key = stack.http.post("/v1/keys", json={"name": name}).json()
    other = {"Authorization": f"Bearer {key['key']}"}
    for path in (f"documents/{document['id']}", f"collections/{name}"):
        assert stack.http.get(f"/v1/{path}", headers=other).status_code == 404
        assert stack.http.delete(f"/v1/{path}", headers=other).status_code == 404
    assert stack.http.get(f"/v1/pages/{document['page_id']}", headers=other).status_code == 404
    assert stack.http.get("/v1/documents", headers=other).json()["data"] == []
    for ids, names in (([document["id"]], []), ([], [name])):
        stack.store.call(documents.check, "admin", ids, names)
        with pytest.raises(Invalid):
            stack.store.call(documents.check, key["id"], ids, names)
    stack.http.post("/v1/collections", json={"name": name}, headers=other)
    reply = stack.http.post(f"/v1/collections/{name}/search", json={"query": "salaries"}, headers=other)
    assert reply.json()["data"] == []


@pytest.mark.parametrize(
    ("files", "status", "says"),
    [
        ([], 422, "file"),
        ([("a" * 501, b"a")], 422, "name"),
        ([("a.txt", b"a"), ("a.txt", b"b")], 422, "a.txt"),
        ([(f"{n}.txt", b"a") for n in range(MAX_UPLOAD_FILES + 1)], 413, "200 files"),
    ],
)
def test_a_bad_upload_is_refused_whole(stack, name, files, status, says):
    reply = stack.http.post(
        "/v1/documents/bulk", files=[("file", one) for one in files], data={"collection": name}
    )
    assert (reply.status_code, says in reply.json()["error"]["message"]) == (status, True)
    assert list(stack.client.documents(collection=name)) == []


def test_other_refusals(stack):
    assert MAX_UPLOAD_BYTES == MAX_BYTES
    assert stack.http.post("/v1/documents", files={"file": ("a", bytes(MAX_BYTES + 1))}).status_code == 413
    assert (
        stack.http.post("/v1/documents", files={"file": ("a", b"a")}, data={"collection": "no"}).status_code
        == 404
    )
    assert stack.http.post("/v1/collections", json={"name": "a/b"}).status_code == 422


def test_the_best_document_is_found_even_when_every_term_is_common(stack, name, monkeypatch):
    chance = random.Random(0)
    files = {
        f"{n}.txt": " ".join(["tide", "harbour", *map(str, chance.sample(range(999), 30))]) for n in range(40)
    }
    fill(stack, name, {file: text.encode() for file, text in files.items()})
    best = upload(stack, "late.txt", b"tide harbour " * 4, collection=name)
    monkeypatch.setattr(knowledge, "_MOST_POSTINGS", 10)
    assert stack.store.call(knowledge.search, "admin", [name], "harbour tides", 1) == [best["page_id"]]
    assert len({document.id for document in stack.client.documents(collection=name)}) == 41


def test_a_book_is_found_and_leaves_no_pending_keys_to_slow_searches(stack, name):
    book = " ".join(f"word{n}" for n in range(40_000))
    assert len(list(knowledge.stretches(book))) >= knowledge._BOOK_CHUNKS
    upload(stack, "book.txt", book.encode(), collection=name)
    assert stack.store.call(lambda tx: tx.value("SELECT gin_clean_pending_list('chunks_keys_idx')")) == 0
    assert found(stack, name, "word39999") == ["book.txt"]


def test_scanned_pages_in_a_typed_pdf_are_named(stack, name, tmp_path):
    typed, scans = (
        samples.pdf("The boiler is serviced in May. #lorem(99)"),
        samples.blank_pdf(2, pictures=True),
    )
    (file := tmp_path / "mixed.pdf").write_bytes(samples.joined_pdf(typed, samples.blank_pdf(1), scans))
    env = {"CITEWELL_URL": stack.url, "CITEWELL_API_KEY": stack.key}
    first, second = (CliRunner().invoke(command, ["add", name, str(file)], env=env) for _ in range(2))
    assert (first.exit_code, first.stdout, second.stdout) == (
        0,
        f"{name}: 1 added\n",
        f"{name}: 1 unchanged\n",
    )
    assert "mixed.pdf: Pages 3, 4 are pictures and were not read." in first.stderr
    [document] = stack.client.documents(collection=name)
    assert (document.status, document.error.code) == ("ready", "partly_scanned")
    assert found(stack, name, "boiler") == ["mixed.pdf"]


def test_sync_sends_only_changes_and_removes_only_from_its_folder(stack, name, tmp_path):
    def run(*arguments):
        env = {"CITEWELL_URL": stack.url, "CITEWELL_API_KEY": stack.key}
        result = CliRunner().invoke(command, list(map(str, arguments)), env=env, catch_exceptions=False)
        return result.exit_code, result.stdout.removeprefix(f"{name}: ").strip()

    folder = tmp_path / "notes"
    (folder / "sub").mkdir(parents=True)
    files = {"a.md": "Alpha", 'sub/"cafe\u0301".md': "Beta", "c.md": "Gamma", "empty.py": "", ".env": "KEY=1"}
    for file, text in files.items():
        (folder / file).write_text(text)
    (tmp_path / "loose.txt").write_text("Delta")
    assert run("add", name, tmp_path / "loose.txt") == (0, "1 added")
    assert run("sync", name, folder) == (0, "3 added, 1 skipped")
    (folder / "a.md").write_text("Omega")
    (folder / "c.md").unlink()
    (folder / "bad.pdf").write_text("%PDF-1.7 and no more")
    assert run("sync", name, folder) == (1, "1 failed, 1 removed, 1 replaced, 1 skipped, 1 unchanged")
    assert run("search", name, "omega gamma alpha") == (0, "notes/a.md\n    Omega")
    assert run("remove", name, "notes/bad.pdf", "notes/empty.py") == (0, "")
    assert run("list", name)[1].split()[1::2] == ["loose.txt", "notes/a.md", 'notes/sub/"café".md']
    assert run("delete", name, "--yes") == (0, "")
    assert name not in run("list")[1]
