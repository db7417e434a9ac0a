import asyncio
import contextlib
import select
import shutil
import socket

import psutil
import pytest

from citewell.errors import Refused, TimedOut
from citewell_worker.fetch import browser, tab
from tests.fetch.harness import ALLOWED, FILL, FORBIDDEN, TEXT, Reply, article, shell
from tests.world.pdf import pdf

CHALLENGE = Reply(shell("document.cookie = 'cleared=1'; location.reload()"), 403)


def browsers():
    """Those that this process started itself, and not through a worker."""
    drivers = [child for child in psutil.Process().children() if "run-driver" in child.cmdline()]
    return [process for driver in drivers for process in driver.children(True)]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    "script",
    [
        FILL,
        f"setTimeout(() => {{ {FILL} }}, 300)",
        f"alert('hello'); window.open('/pop'); {FILL}",
        "location.href = '/next'",
        "document.body.innerHTML = '<p>' + 'Our shop has many fine things for sale. '.repeat(30);"
        "fetch('/data').then(reply => reply.text()).then(text => { document.body.innerHTML = text })",
    ],
    ids=["at once", "timer", "dialog", "redirect", "menu first"],
)
def test_a_scripts_content_is_read(bench, script):
    site = bench.serve()
    site.add("/next", article())
    site.add("/data", Reply(article(), delay=0.4))
    read = bench.read(site.add("/a", shell(script)))
    assert (read.method, read.page.text) == ("browser", TEXT)
    assert "Citewell/" in site.requests[-1].headers["user-agent"]


def test_a_403_that_a_script_clears_is_read_and_its_cookie_forgotten(bench):
    site = bench.serve()
    url = site.add("/a", lambda request: article() if request.headers["cookie"] else CHALLENGE)
    for _ in range(2):
        assert bench.read(url, fresh=True).page.text == TEXT
    assert [bool(request.headers["cookie"]) for request in site.requests if request.path == "/a"] == [
        False,
        False,
        True,
    ] * 2


def test_a_pdf_behind_a_challenge_is_read(bench):
    paper = Reply(pdf("Paper", TEXT), headers={"Content-Type": "application/pdf"})
    read = bench.read(
        bench.serve().add("/a", lambda request: paper if request.headers["cookie"] else CHALLENGE)
    )
    assert "timber" in read.page.text and read.page.page_starts


@pytest.mark.parametrize(
    "reply",
    [
        shell(""),
        Reply(article(), 403),
        article("Please verify you are a human to continue.", "Just a moment..."),
    ],
    ids=["placeholder", "error page", "challenge"],
)
def test_a_wall_never_becomes_a_page(bench, reply, monkeypatch):
    monkeypatch.setattr(tab, "_GIVE_UP_REST_SECONDS", 0.2)
    with pytest.raises(Refused, match="browser got no further"):
        bench.read(bench.serve().add("/a", reply))


def test_images_fonts_and_media_are_not_loaded(bench):
    site = bench.serve()
    extras = "<img src=/x><video src=/x autoplay></video>"
    extras += "<style>@font-face{font-family:f;src:url(/x)}p{font-family:f}</style>"
    bench.read(site.add("/a", shell(f"{FILL} document.body.innerHTML += '{extras}'; fetch('/slow')")))
    assert site.count("/slow") and not site.count("/x")


@pytest.mark.parametrize("program", ["chromium", "chromium-headless-shell"])
def test_a_public_page_reaches_no_private_address_and_chromium_calls_no_one(bench, program, monkeypatch):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    monkeypatch.setenv("TAVILY_API_KEY", "tvly-secret")
    bench.forget()
    bench.configure(CITEWELL_CHROMIUM_PATH=program)
    site, secrets = bench.serve(), [bench.serve(FORBIDDEN), bench.serve(ALLOWED)]
    site.add("/pause", Reply(delay=0.8))
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind((FORBIDDEN, 0))
        script = f"""for (const url of {[secret.url for secret in secrets]}) {{
            fetch(url, {{mode: 'no-cors'}}); navigator.sendBeacon(url);
            new WebSocket(url.replace('http', 'ws'));
            new Worker(URL.createObjectURL(new Blob([`fetch('${{url}}')`]))); window.open(url);
            document.head.innerHTML += `<link rel=preconnect href=${{url}}><iframe src=${{url}}></iframe>`;
        }}
        const urls = 'stun:{FORBIDDEN}:{udp.getsockname()[1]}';
        const call = new RTCPeerConnection({{iceServers: [{{urls}}]}});
        call.createDataChannel('a'); call.setLocalDescription();
        fetch('/pause').then(() => {{ {FILL} }});"""
        assert bench.read(site.add("/a", shell(script))).page.text == TEXT
        assert not select.select([udp], [], [], 0)[0]
    assert [secret.connections for secret in secrets] == [0, 0]
    assert [name for name in bench.looked_up if not name.startswith("127.")] == []
    assert browsers() and "tvly-secret" not in str(browsers()[0].environ())
    bench.forget()


def test_a_script_cannot_lead_to_a_barred_or_private_page(bench):
    site, secret = bench.serve(), bench.serve(FORBIDDEN)
    site.add("/robots.txt", "User-agent: *\nDisallow: /no")
    for number, (onward, code) in enumerate([("/no", "robots"), (secret.url, "private_address")]):
        with pytest.raises(Refused) as caught:
            bench.read(site.add(f"/{number}", shell(f"location.href = '{onward}'")))
        assert caught.value.code == code
    assert not site.count("/no") and not secret.connections


def test_an_endless_script_costs_only_its_own_page(bench):
    site = bench.serve()
    bench.configure(CITEWELL_FETCH_SECONDS="0.5")
    with pytest.raises(TimedOut):
        bench.read(site.add("/spin", shell("while (true) {}")))
    bench.configure()
    assert bench.read(site.add("/a", shell(FILL))).page.text == TEXT


def test_the_browser_is_replaced_when_old_or_dead_and_closed_when_idle(bench, monkeypatch):
    url, seen = bench.serve().add("/a", shell(FILL)), []

    def read():
        assert bench.read(url, fresh=True).page.text == TEXT
        seen.append(bench.shared[browser.Pool].running)

    read()
    read()
    seen[-1].pages = browser.PAGES_A_BROWSER
    read()
    bench.wait(until(lambda: not bench.shared[browser.Pool]._chores))
    for process in browsers():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    bench.wait(until(lambda: not seen[-1].browser.is_connected()))
    monkeypatch.setattr(browser, "IDLE_SECONDS", 0.1)
    read()
    assert seen[0] is seen[1] and len(set(map(id, seen))) == 3
    bench.wait(until(lambda: not browsers()))


@pytest.mark.parametrize("argument", ["--type=renderer", "--remote-debugging-pipe"], ids=["tab", "browser"])
def test_a_page_whose_browser_crashes_is_loaded_once_more(bench, argument):
    site = bench.serve()

    def crash_once(request):
        for process in browsers() if site.count("/crash") == 1 else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                if argument in " ".join(process.cmdline()):
                    process.kill()
        return "Done"

    site.add("/crash", crash_once)
    url = site.add("/a", shell(f"fetch('/crash').then(() => {{ {FILL} }})"))
    assert bench.read(url).page.text == TEXT
    assert site.count("/crash") == 2


def test_without_chromium_the_reason_says_how_to_install_it_and_plain_pages_are_read(bench):
    site = bench.serve()
    bench.configure(CITEWELL_CHROMIUM_PATH="/nowhere/chromium")
    with pytest.raises(Refused, match="playwright install"):
        bench.read(site.add("/app", shell(FILL)))
    assert bench.read(site.add("/a", article())).method == "http"
