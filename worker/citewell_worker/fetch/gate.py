"""A small HTTP proxy on loopback that applies the address rule to every connection.

Chromium can be guarded no other way: its request hooks miss WebSockets, workers and redirects. With
CITEWELL_PROXY set, plain fetches come this way too, so that chaining to that proxy is written once.
"""

import asyncio
import base64
import contextlib
from asyncio import StreamReader, StreamWriter
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from citewell.errors import CitewellError, Refused
from citewell.settings import Settings
from citewell_worker.fetch.addresses import Network, vet
from citewell_worker.search.urls import allowed

REFUSAL = "x-citewell-gate"
"""Marks a reply that is the gate's own."""
_HOP_HEADERS = (b"connection:", b"keep-alive:", b"proxy-", REFUSAL.encode())
_FAILURES = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class Gate:
    def __init__(self, settings: Settings, networks: Sequence[Network]) -> None:
        self._settings = settings
        self._networks = networks
        self._server: asyncio.Server | None = None
        self._starting = asyncio.Lock()
        self._connections: set[asyncio.Task[None]] = set()

    async def url(self) -> str:
        async with self._starting:
            self._server = self._server or await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def aclose(self) -> None:
        if self._server:
            self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(*_FAILURES):
            first, headers = await _read_head(reader)
            method, target, _ = first.decode().split(" ")
            try:
                async with asyncio.timeout(self._settings.fetch_seconds):
                    far_reader, far_writer, opening = await self._open(method, target)
            except (CitewellError, *_FAILURES) as error:
                reason = "Address refused" if isinstance(error, Refused) else "No connection"
                writer.write(f"HTTP/1.1 502 {reason}\r\n{REFUSAL}: 1\r\nConnection: close\r\n\r\n".encode())
                return
            with contextlib.closing(far_writer):
                if method == "CONNECT":
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    ways = [_copy(reader, far_writer), _copy(far_reader, writer)]
                else:
                    far_writer.write(_head(opening, headers))
                    ways = [_send_body(reader, far_writer, headers), _relay_reply(far_reader, writer)]
                tasks = [asyncio.create_task(way) for way in ways]
                try:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)

    async def _open(self, method: str, target: str) -> tuple[StreamReader, StreamWriter, bytes]:
        """Connects onwards, and gives the lines that start a plain request on that connection."""
        url = f"https://{target}" if method == "CONNECT" else target
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or 80
        if not host or not allowed(url, exclude=self._settings.blocklist):
            raise Refused("Not allowed.")
        addresses = sorted(
            await vet(host, self._settings, self._networks), key=lambda address: address.version
        )
        path = target.split(parts.netloc, 1)[1] or "/"
        opening = f"{method} {path} HTTP/1.1".encode()
        if not (proxy := self._settings.proxy_for(url)):
            for address in addresses[:-1]:
                with contextlib.suppress(OSError):
                    return *await asyncio.wait_for(asyncio.open_connection(str(address), port), 2), opening
            return *await asyncio.open_connection(str(addresses[-1]), port), opening
        destination = host if self._settings.proxy_dns else str(addresses[0])
        via = urlsplit(proxy)
        if via.scheme != "http":
            return *await _through_socks(proxy, destination, port), opening

        authority = f"[{destination}]:{port}" if ":" in destination else f"{destination}:{port}"
        login = b""
        if via.username:
            pair = f"{unquote(via.username)}:{unquote(via.password or '')}"
            login = b"\r\nProxy-Authorization: Basic " + base64.b64encode(pair.encode())
        reader, writer = await asyncio.open_connection(via.hostname, via.port)
        if method != "CONNECT":
            return reader, writer, f"{method} http://{authority}{path} HTTP/1.1".encode() + login
        try:
            writer.write(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}".encode() + login + b"\r\n\r\n")
            if b" 200" not in (await _read_head(reader))[0]:
                raise ConnectionRefusedError
        except BaseException:
            writer.close()
            raise
        return reader, writer, b""


async def _through_socks(proxy: str, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy

    try:
        sock = await Proxy.from_url(proxy.replace("socks5h:", "socks5:", 1), rdns=True).connect(host, port)
    except ProxyError as error:
        raise ConnectionRefusedError from error
    return await asyncio.open_connection(sock=sock)


async def _read_head(reader: StreamReader) -> tuple[bytes, list[bytes]]:
    first, *headers = (await reader.readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")
    return first, [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]


def _head(first: bytes, headers: list[bytes]) -> bytes:
    return b"\r\n".join([first, *headers, b"Connection: close", b"", b""])


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    while data := await reader.read(65_536):
        writer.write(data)
        await writer.drain()


async def _send_body(reader: StreamReader, writer: StreamWriter, headers: list[bytes]) -> None:
    """Ends when the client hangs up. A second request, perhaps for another host, is never passed on."""
    left = next((int(line[15:]) for line in headers if line.lower().startswith(b"content-length:")), 0)
    while left > 0 and (data := await reader.read(min(left, 65_536))):
        left -= len(data)
        writer.write(data)
        await writer.drain()
    await reader.read(1)


async def _relay_reply(reader: StreamReader, writer: StreamWriter) -> None:
    first, headers = await _read_head(reader)
    while first[9:10] == b"1":
        first, headers = await _read_head(reader)
    writer.write(_head(first, headers))
    await _copy(reader, writer)
