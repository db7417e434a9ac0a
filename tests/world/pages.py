"""The corpus as web pages over twenty hosts, each with a fixed delay and, if hostile, a fixed vice."""

import json
import math
import random
import re
from html import escape
from urllib.parse import quote

from markdown_it import MarkdownIt

from tests.world.corpus import Document
from tests.world.exchange import Options, Reply, Request
from tests.world.pdf import pdf

HOSTS = [f"127.0.0.{n}" for n in range(10, 30)]
ROBOTS = "User-agent: *\nDisallow: /private/\n"
ROBOTS_SECONDS = 0.1
MEDIAN_SECONDS, P95_SECONDS = 0.4, 2.0
KINDS = {"script": 10, "challenge": 5, "pdf": 5, "missing": 1.5, "broken": 1.5, "hang": 2, "plain": 75}
MARKDOWN = MarkdownIt().enable("table")
MENU = "".join(
    f'<li><a href="/{name.lower()}">{name}</a></li>'
    for name in ("Home", "News", "Topics", "Archive", "Events", "Shop", "Newsletter", "About", "Contact")
)
PAGE = """<!doctype html>
<html lang="{lang}"><head><meta charset="{charset}"><title>{title}</title>{meta}
<style>body {{ font-family: sans-serif; max-width: 50em; margin: auto }}</style></head>
<body><header><nav><ul>{menu}</ul></nav></header>
<div class="cookie-banner">We use cookies to remember your settings. <button>Accept all</button></div>
<main><article><h1>{title}</h1>
{content}</article></main>
<aside class="sidebar"><h3>Most read</h3><ul><li><a href="/popular/1">Ten ways to tidy a shed</a></li>
<li><a href="/popular/2">Our readers' favourite soups</a></li></ul></aside>
<footer><p>All rights reserved. Subscribe to our newsletter for weekly updates.</p>
<a href="/privacy">Privacy policy</a> <a href="/terms">Terms of use</a></footer></body></html>"""
SHELL = """<!doctype html><html><head><meta charset="utf-8"><title>Loading...</title></head>
<body><div id="root">Loading...</div><noscript>Please enable JavaScript to use this site.</noscript>
<script>document.documentElement.innerHTML = {page};</script></body></html>"""
CHALLENGE = """<!doctype html><html><head><title>Just a moment...</title></head>
<body><p>Checking your browser. Enable JavaScript and cookies to continue.</p>
<script>document.cookie = "cleared=1; path=" + location.pathname; location.reload();</script></body></html>"""


class Pages:
    def __init__(self, corpus: list[Document], port: int, options: Options) -> None:
        self.port = port
        self.options = options
        self.urls = {d.id: self.address(n, f"/articles/{d.id}") for n, d in enumerate(corpus)}
        self.documents = {self.urls[document.id]: document for document in corpus}
        self.added: dict[str, Reply] = {}

    def address(self, host: int, path: str) -> str:
        return f"http://{HOSTS[host % len(HOSTS)]}:{self.port}{quote(path)}"

    def address_of(self, request: Request) -> str:
        """The request's URL without its query, spelt as `address` spells it."""
        return "/".join(request.url.split("/", 3)[:3]) + quote(request.path)

    def kind(self, document: Document) -> str:
        if document.kind or not self.options.hostile:
            return document.kind or "plain"
        dice = random.Random(f"kind {self.options.seed} {document.id}")
        kind = dice.choices(list(KINDS), list(KINDS.values()))[0]
        # A third of the plain ones is a quarter of all Chinese pages.
        return "gbk" if kind == "plain" and document.lang.startswith("zh") and dice.random() < 1 / 3 else kind

    def seconds(self, request: Request) -> float:
        if request.service == "robots":
            return ROBOTS_SECONDS
        dice = random.Random(f"delay {self.options.seed} {request.path}")
        return dice.lognormvariate(math.log(MEDIAN_SECONDS), math.log(P95_SECONDS / MEDIAN_SECONDS) / 1.645)

    def reply(self, request: Request) -> Reply:
        url = self.address_of(request)
        if url in self.added:
            return self.added[url]
        if request.service == "robots":
            return Reply(body=ROBOTS, headers={"content-type": "text/plain"})
        document = self.documents.get(url)
        if document is None or (kind := self.kind(document)) == "missing":
            return Reply(404, "<h1>Not found</h1>")
        match kind:
            case "broken":
                return Reply(500, "<h1>Internal server error</h1>")
            case "hang":
                return Reply(hang=True)
            case "pdf":
                return Reply(
                    body=pdf(document.title, document.text), headers={"content-type": "application/pdf"}
                )
            case "script":
                return Reply(body=SHELL.format(page=json.dumps(self.html(document)).replace("<", r"\u003c")))
            case "challenge" if "cleared=1" not in request.headers.get("cookie", ""):
                return Reply(403, CHALLENGE)
            case "gbk":
                body = self.html(document, "gbk").encode("gbk", "xmlcharrefreplace")
                return Reply(body=body, headers={"content-type": "text/html"})
        return Reply(body=self.html(document))

    def html(self, document: Document, charset: str = "utf-8") -> str:
        if document.markdown:
            linked = re.sub(r"\(doc:([\w-]+)\)", lambda match: f"({self.urls[match[1]]})", document.text)
            content = MARKDOWN.render(linked)
        else:
            content = "\n".join(
                f"<p>{escape(line, False)}</p>" for line in document.text.splitlines() if line
            )
        date = f'<meta property="article:published_time" content="{document.published}">'
        return PAGE.format(
            lang=document.lang,
            charset=charset,
            title=escape(document.title),
            meta=date if document.published else "",
            menu=MENU,
            content=content,
        )
