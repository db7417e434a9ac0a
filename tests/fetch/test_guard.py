import asyncio
import datetime
import socket
import socketserver
import ssl
import threading
from ipaddress import ip_address, ip_network
from select import select

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from citewell.errors import Refused, Unavailable
from citewell.settings import load_settings
from citewell_worker import wire
from citewell_worker.fetch import addresses, guard
from tests.fetch.harness import ALLOWED, FILL, FORBIDDEN, PUBLIC, TEXT, article, redirect, shell

NOT_PUBLIC = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
    168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1
    fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1"""


def test_the_address_rule():
    assert [text for text in NOT_PUBLIC.split() if addresses.is_allowed(ip_address(text), [])] == []
    for text in ("8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::808:808"):
        assert addresses.is_allowed(ip_address(text), [])
    office = [ip_network("10.1.0.0/16")]
    allowed = [
        addresses.is_allowed(ip_address(text), office) for text in ("10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1")
    ]
    assert allowed == [True, True, False]


@pytest.mark.parametrize(
    "host",
    [FORBIDDEN, "127.79", "2130706511", "0x7f00004f", f"[::ffff:{FORBIDDEN}]", "inside.test", "mixed.test"],
)
def test_no_spelling_of_a_private_address_is_reached(bench, host):
    secret, site = bench.serve(FORBIDDEN), bench.serve()
    bench.names |= {"inside.test": [FORBIDDEN], "mixed.test": [PUBLIC, FORBIDDEN]}
    url = f"http://{host}:{secret.port}/"
    for start in (url, site.add("/go", redirect(url))):
        with pytest.raises(Refused, match="CITEWELL_ALLOW_NETWORKS"):
            bench.read(start)
    assert secret.connections == 0


@pytest.mark.parametrize(
    "url", ["file:///tmp/a.txt", "/tmp/a.txt", "ftp://a.test/", "http://", "http://a:b@a.test/"]
)
def test_only_plain_web_addresses_are_read(bench, url):
    with pytest.raises(Refused) as caught:
        bench.read(url)
    assert caught.value.code == "bad_url"


@pytest.mark.parametrize("second", [FORBIDDEN, ALLOWED])
def test_a_name_that_changes_its_answer_after_the_check_is_refused(bench, monkeypatch, second):
    """Even an allowed network is out of reach then, since the page would be shared as a public one."""
    secret = bench.serve(second)
    answers = iter([PUBLIC] * 3)

    async def look_up(host):
        return [ip_address(next(answers, second))]

    monkeypatch.setattr(addresses, "_look_up", look_up)
    with pytest.raises(Refused, match="private"):
        bench.read(f"http://changes.test:{secret.port}/")
    assert secret.connections == 0


def test_the_blocklist_covers_subdomains_and_redirects(bench):
    site = bench.serve()
    bench.names["www.bad.test"] = [PUBLIC]
    bench.configure(CITEWELL_BLOCKLIST="https://Bad.test/")
    with pytest.raises(Refused, match="BLOCKLIST"):
        bench.read(site.add("/go", redirect(f"http://www.bad.test:{site.port}/a")))
    assert not site.count("/a")


def test_the_webhook_client_is_guarded(bench):
    secret, inside = bench.serve(FORBIDDEN), bench.serve(ALLOWED)
    client = bench.wait(bench.step(guard.client))
    assert bench.wait(client.post(inside.add("/", redirect(secret.url)))).status_code == 302
    with pytest.raises(Refused):
        bench.wait(client.post(secret.url))
    assert secret.connections == 0


class _Tunnel(socketserver.StreamRequestHandler):
    """An HTTP or SOCKS5 proxy that leads only to the test's one site, whatever it is asked for."""

    rbufsize = 0

    def handle(self):
        read, head = self.rfile.read, b""
        if self.connection.recv(1, socket.MSG_PEEK) == b"\5":
            read(read(2)[1])
            self.wfile.write(b"\5\0")
            kind = read(4)[3]
            self.server.asked.append(socket.inet_ntoa(read(4)) if kind == 1 else read(read(1)[0]).decode())
            read(2)
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        else:
            while not head.endswith(b"\r\n\r\n"):
                head += self.rfile.readline() or b"\r\n\r\n"
            self.server.asked.append(head.decode())
            if head.startswith(b"CONNECT"):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                head = b""
        with socket.create_connection(self.server.site.server_address) as far:
            far.sendall(head)
            while data := (ready := select([self.connection, far], [], [])[0][0]).recv(65536):
                (far if ready is self.connection else self.connection).sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel) as server:
        server.daemon_threads, server.asked = True, []
        server.handle_error = lambda *arguments: None
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A server's context with a certificate for site.test, which fetches trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=site.test"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("site.test")]), False)
    pem = serialization.Encoding.PEM
    public = certificate.sign(key, hashes.SHA256()).public_bytes(pem)
    path = tmp_path_factory.mktemp("tls") / "site.pem"
    path.write_bytes(
        public + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    wire.tls().load_verify_locations(cadata=public.decode())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
def test_https_checks_the_name_though_it_connects_to_the_address(bench, proxy, tls, scheme):
    site = proxy.site = bench.serve(tls=tls)
    site.add("/a", article())
    bench.names |= {"site.test": [PUBLIC], "other.test": [PUBLIC]}
    if scheme:
        bench.configure(CITEWELL_PROXY=f"{scheme}://{proxy.address}")
    assert bench.read(f"https://site.test:{site.port}/a").page.text == TEXT
    with pytest.raises(Refused, match="certificate"):
        bench.read(f"https://other.test:{site.port}/a")
    assert bool(proxy.asked) == bool(scheme)
    assert all(PUBLIC in asked for asked in proxy.asked)


def test_pages_and_the_browser_go_through_the_proxy_and_the_guard_still_applies(bench, proxy):
    site, secret = bench.serve(), bench.serve(FORBIDDEN)
    proxy.site = site
    bench.configure(CITEWELL_PROXY=f"http://me:p%40ss@{proxy.address}")
    assert (
        bench.read(site.add("/app", shell(f"fetch('{secret.url}').catch(() => {{ {FILL} }})"))).method
        == "browser"
    )
    with pytest.raises(Refused, match="private"):
        bench.read(site.add("/go", redirect(secret.url)))
    assert len(proxy.asked) == len(site.requests) >= 4
    assert all("Basic bWU6cEBzcw==" in asked and FORBIDDEN not in asked for asked in proxy.asked)


def test_the_proxy_looks_names_up_only_when_told_to(bench, proxy):
    proxy.site = bench.serve()
    proxy.site.add("/a", article())
    bench.names["inside.test"] = [FORBIDDEN]
    bench.configure(CITEWELL_PROXY=f"socks5://{proxy.address}")
    with pytest.raises(Refused, match="CITEWELL_PROXY_DNS"):
        bench.read("http://far.test/a")
    bench.configure(CITEWELL_PROXY=f"socks5://{proxy.address}", CITEWELL_PROXY_DNS="true")
    assert bench.read("http://far.test/a").page.text == TEXT
    with pytest.raises(Refused, match="private"):
        bench.read("http://inside.test/a")
    assert set(proxy.asked) == {"far.test"}


def test_a_dead_proxy_is_named_and_never_bypassed(bench):
    site, dead = bench.serve(), bench.serve("127.0.0.1")
    bench.servers.pop().close()
    bench.configure(CITEWELL_PROXY=dead.url)
    with pytest.raises(Unavailable, match="CITEWELL_PROXY"):
        bench.read(site.add("/a", article()))
    assert site.connections == 0


def test_the_gate_passes_on_one_request_a_connection(bench, proxy):
    site = proxy.site = bench.serve()
    bench.configure(CITEWELL_PROXY=f"http://{proxy.address}")

    async def pipeline(attempt):
        gate = await guard.guard(attempt, private=False).gate.url()
        reader, writer = await asyncio.open_connection(*gate.removeprefix("http://").split(":"))
        writer.write(f"GET {site.url}/a HTTP/1.1\r\n\r\nGET http://{FORBIDDEN}/b HTTP/1.1\r\n\r\n".encode())
        await reader.read()
        writer.close()

    bench.wait(bench.step(pipeline))
    assert not site.count("/b")


def test_which_hosts_skip_the_proxy():
    settings = load_settings({"CITEWELL_PROXY": "http://proxy.test:3128", "NO_PROXY": ".corp.test"})
    hosts = ["api.a.test", "8.8.8.8", "localhost", "searxng", "10.0.0.5", "wiki.corp.test"]
    assert [bool(settings.proxy_for(f"http://{host}/")) for host in hosts] == [True, True, *[False] * 4]
