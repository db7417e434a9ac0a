"""Debian's manuals as a site, and a searx whose only engine is a full-text index of them."""

import os
import re
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import lxml.html
import yaml

from bench.cache import CACHE, run

MANUALS = {
    "postgresql": ("postgresql-doc-15", Path("/usr/share/doc/postgresql-doc-15/html")),
    "python": ("python3.11-doc", Path("/usr/share/doc/python3.11/html")),
    "debian": ("debian-reference-zh-cn", Path("/usr/share/debian-reference")),
}
SEARX = Path("/usr/bin/searx-run")
SEARX_EXAMPLE = Path("/usr/share/doc/searx/examples/settings.yml")
# Lists of every term would match every query.
WORD_LISTS = re.compile(r"genindex|bookindex|^contents\.")
CHINESE_PAIR = re.compile(r"(?=([一-鿿]{2}))")
# searx passes the query as typed. This makes it any of its words and pairs of Chinese characters.
QUERY = """SELECT '{site}/' || path AS url, title,
    substr(snippet(pages, 2, '', '', '', 40), 1, 300) AS content
FROM pages WHERE pages MATCH (
    WITH RECURSIVE place(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM place WHERE n < length(:query))
    SELECT '"' || replace(group_concat(CASE
        WHEN substr(:query, n, 2) GLOB '[一-鿿][一-鿿]' THEN ' ' || substr(:query, n, 2) || ' '
        WHEN substr(:query, n, 1) GLOB '[A-Za-z0-9_.]' THEN substr(:query, n, 1)
        ELSE ' ' END, ''), ' ', '" OR "') || '"'
    FROM place
) AND rank MATCH 'bm25(0, 8, 1, 1)' ORDER BY rank"""


def install_packages() -> None:
    missing = [package for package, path in [*MANUALS.values(), ("searx", SEARX)] if not path.exists()]
    if not missing:
        return
    if not shutil.which("apt-get"):
        raise SystemExit(f"The real servers need these packages of Debian 12: {' '.join(missing)}")
    apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-o", "DPkg::Lock::Timeout=300"]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def link_site(folder: Path) -> Path:
    site = folder / "site"
    site.mkdir()
    for name, (_, path) in MANUALS.items():
        (site / name).symlink_to(path)
    return site


def _row(path: str, file: Path) -> tuple[str, str, str, str]:
    page = lxml.html.fromstring(file.read_bytes(), parser=lxml.html.HTMLParser(encoding="utf-8"))
    main = next(iter(page.xpath("//*[@role='main']")), page.body)
    text = " ".join(" ".join(main.itertext()).split())
    return path, page.findtext(".//title", path), text, " ".join(CHINESE_PAIR.findall(text))


def _index() -> Path:
    index = CACHE / "manuals.sqlite"
    if not index.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = index.with_suffix(f".{os.getpid()}")
        rows = (
            _row(f"{name}/{file.relative_to(folder)}", file)
            for name, (_, folder) in MANUALS.items()
            for file in sorted(folder.rglob("*.html"))
            if not WORD_LISTS.search(file.name)
        )
        with closing(sqlite3.connect(partial)) as database, database:
            database.execute(
                "CREATE VIRTUAL TABLE pages USING fts5(path UNINDEXED, title, text, pairs, tokenize=porter)"
            )
            database.executemany("INSERT INTO pages VALUES (?, ?, ?, ?)", rows)
        partial.replace(index)
    return index


def write_searx_settings(folder: Path, port: int, site_url: str) -> Path:
    settings = yaml.safe_load(SEARX_EXAMPLE.read_text(encoding="utf-8"))
    settings["server"] |= {"port": port, "bind_address": "127.0.0.1", "secret_key": secrets.token_hex()}
    settings["engines"] = [
        {
            "name": "manuals",
            "engine": "sqlite",
            "shortcut": "man",
            "categories": "general",
            "timeout": 20.0,
            "database": str(_index()),
            "query_str": QUERY.format(site=site_url),
            "result_template": "default.html",
        }
    ]
    path = folder / "searx.yml"
    path.write_text(yaml.safe_dump(settings), encoding="utf-8")
    return path
