"""Outside services repeat the keys that they are sent. None may reach a log, a reply or the database."""

import io
import re
import zipfile

from tests.api.helpers import routes, submit, watch
from tests.support import Stack
from tests.world import QUESTIONS, Reply

MODEL_KEY = "plain-model-secret-4711"
SEARCH_PASSWORD = "search-secret-0815"


def echo(status):
    return lambda request: Reply(status, {"error": {"message": f"Refused {request.headers}"}})


def readable(reply):
    if not zipfile.is_zipfile(archive := io.BytesIO(reply.content)):
        return f"{reply.headers} {reply.text}"
    with zipfile.ZipFile(archive) as files:
        return " ".join(files.read(name).decode(errors="replace") for name in files.namelist())


def whole_database(tx):
    tables = tx.all("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return str([tx.all(f"SELECT t::text FROM {table['tablename']} t") for table in tables])


def test_no_secret_reaches_logs_events_errors_or_exports(servers, world):
    settings = {
        "OPENAI_API_KEY": MODEL_KEY,
        "SEARXNG_URL": world.env["SEARXNG_URL"].replace("//", f"//user:{SEARCH_PASSWORD}@"),
        "CITEWELL_LOG_LEVEL": "debug",
    }
    with Stack(world.env | settings, servers=servers) as stack:
        http, seen = stack.http, []
        user_key = http.post("/v1/keys", json={"name": "user"}).json()["key"]
        http.get("/v1/jobs", headers={"Authorization": f"Bearer {user_key}"})

        def run():
            job_id = submit(http, QUESTIONS["fact"].question, depth="quick", fresh=True)
            with watch(stack, job_id) as socket:
                seen.extend(socket)
            chat = {"model": "citewell-chat", "messages": [{"role": "user", "content": "Say something"}]}
            seen.append(http.post("/v1/chat/completions", json=chat).text)
            seen.append(http.post("/v1/tools/search", json={"query": "ferry", "fresh": True}).text)
            seen.extend(
                http.post("/v1/checks", json={"target": target}).text for target in ("model", "search")
            )
            return job_id

        job_ids = [run()]
        batch_id = http.post("/v1/batches", json={"topics": ["Varnholm ferry"], "depth": "quick"}).json()[
            "id"
        ]
        assert http.get(f"/v1/batches/{batch_id}?wait=60").json()["status"] == "completed"
        for service, status in (("model", 400), ("model", 401), ("search", 401)):
            with world.script(service, echo(status)):
                job_ids.append(run())
        assert "Refused" in str(seen)

        for job_id in job_ids:
            values = {"job_id": job_id, "batch_id": batch_id, "tab": "models"}
            paths = [path for method, path in routes() if method == "GET"]
            paths = [
                path.format(**values) for path in paths if set(re.findall(r"\{(\w+)", path)) <= values.keys()
            ]
            paths += [
                f"/v1/jobs/{job_id}/report?format={form}" for form in ("md", "html", "docx", "sections")
            ]
            seen += [readable(http.get(path)) for path in paths]
        seen += [
            readable(http.get(f"/v1/batches/{batch_id}/export?format={form}"))
            for form in ("xlsx", "jsonl", "zip")
        ]

        places = {
            "replies": " ".join(seen),
            "logs": stack.logs(),
            "database": stack.store.call(whole_database),
        }
        (sent,) = {request.headers["authorization"].split()[1] for request in world.ledger("search")}
        assert MODEL_KEY in world.ledger("model")[0].headers["authorization"]
        secrets = [MODEL_KEY, SEARCH_PASSWORD, sent, stack.key, user_key, stack.env["CITEWELL_SECRET_KEY"]]
        assert [
            (place, secret) for place, text in places.items() for secret in secrets if secret in text
        ] == []
