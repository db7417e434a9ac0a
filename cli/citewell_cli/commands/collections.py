import hashlib
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from citewell_cli.connect import connect

if TYPE_CHECKING:
    from citewell import Client
    from citewell.client.files import File

# Folders hold pictures and empty files as a matter of course.
_HARMLESS = ("unsupported", "empty")
# The same bytes would fail in the same way.
_LASTING = (*_HARMLESS, "scanned", "partly_scanned", "encrypted", "too_large")


@click.group()
def command() -> None:
    """Keep collections of documents that jobs can search."""


@command.command("list")
@click.argument("name", required=False)
def list_(name: str | None) -> None:
    """List the collections, or the documents in NAME."""
    with connect() as client:
        if name:
            for document in sorted(client.documents(collection=name), key=lambda one: one.name):
                reason = f"  ({document.error.message})" if document.error else ""
                click.echo(f"{document.status:8} {document.name}{reason}")
            return
        for collection in client.collections():
            counts = ", ".join(f"{count} {status}" for status, count in collection.counts if count)
            click.echo(f"{collection.name}  {counts or 'empty'}")


@command.command()
@click.argument("name")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def add(name: str, paths: tuple[Path, ...]) -> None:
    """Add files and folders to NAME, which is made if need be. A file replaces one of the same name."""
    from citewell.client.files import gather

    files = gather(paths)
    with connect() as client:
        _update(client, name, files)


@command.command()
@click.argument("name")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def sync(name: str, folder: Path) -> None:
    """Like add, and also remove the documents of FOLDER whose files have gone."""
    from citewell.client.files import gather

    files = gather([folder])
    with connect() as client:
        _update(client, name, files, prune=files[0].name.partition("/")[0] + "/")


@command.command()
@click.argument("name")
@click.argument("query")
@click.option("--limit", default=10, show_default=True, help="The most documents to show.")
def search(name: str, query: str, limit: int) -> None:
    """Show the documents in NAME that best fit QUERY, each with a passage."""
    with connect() as client:
        matches = client.search_collection(name, query, limit=limit)
    for match in matches:
        page = f", page {match.pdf_page}" if match.pdf_page else ""
        click.echo(f"{match.name}{page}\n    {' '.join(match.text.split())}\n")
    if not matches:
        click.echo("No document matches.", err=True)


@command.command()
@click.argument("name")
@click.argument("documents", nargs=-1, required=True)
def remove(name: str, documents: tuple[str, ...]) -> None:
    """Remove DOCUMENTS, named as `list NAME` shows them, from NAME."""
    with connect() as client:
        ids = {document.name: document.id for document in client.documents(collection=name)}
        if missing := [document for document in documents if document not in ids]:
            raise click.ClickException(f"{name} holds no document named {missing[0]!r}.")
        for document in set(documents):
            client.delete_document(ids[document])


@command.command()
@click.argument("name")
@click.confirmation_option(prompt="Delete the collection and all its documents?")
def delete(name: str) -> None:
    """Delete NAME and its documents. Finished reports keep their citations."""
    with connect() as client:
        client.delete_collection(name)


def _update(client: "Client", name: str, files: list["File"], prune: str | None = None) -> None:
    """Uploads what has changed, removes what has gone from under `prune`, and waits for the reading."""
    from citewell.schemas.documents import document_name

    name = client.create_collection(name).name
    stored = {document.name: document for document in client.documents(collection=name)}
    tally: Counter[str] = Counter()
    outcomes, changed = {}, []
    for file in files:
        old = stored.pop(key := document_name(file.name), None)
        if not (digest := _digest(file)):
            tally["failed"] += 1
        elif old and old.sha256 == digest and (not old.error or old.error.code in _LASTING):
            outcomes[key] = "unchanged"
        else:
            outcomes[key] = "replaced" if old else "added"
            changed.append(file)
    if changed:
        click.echo(f"Reading {len(changed):,} of {len(files):,} files...", err=True)
        client.upload(changed, collection=name)
    for document in stored.values():
        if prune and document.name.startswith(prune):
            client.delete_document(document.id)
            tally["removed"] += 1
    # The newest is read last, so waiting for it waits for nearly all.
    while pending := next(client.documents(collection=name, status="pending"), None):
        client.document(pending.id, wait=True)
    for document in client.documents(collection=name):
        if document.error and document.name in outcomes:
            harmless = document.status == "ready" or document.error.code in _HARMLESS
            if not harmless or outcomes[document.name] != "unchanged":
                click.echo(f"{document.name}: {document.error.message}", err=True)
            if document.status == "failed":
                outcomes[document.name] = "skipped" if harmless else "failed"
    tally.update(outcomes.values())
    click.echo(f"{name}: " + ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(tally.items())))
    if tally["failed"]:
        raise click.exceptions.Exit(1)


def _digest(file: "File") -> str | None:
    """Returns None, having said why, for a file that cannot be sent."""
    from citewell.schemas.documents import MAX_UPLOAD_BYTES

    try:
        if file.path.stat().st_size <= MAX_UPLOAD_BYTES:
            with file.path.open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()
        problem = f"The file is over the limit of {MAX_UPLOAD_BYTES // 10**6} MB. Split it into parts."
    except OSError as error:
        problem = f"{error.strerror}."
    click.echo(f"{file.name}: {problem}", err=True)
    return None
