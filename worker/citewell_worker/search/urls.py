"""When two addresses are one page, and which site a page is on. None of these functions raises."""

import re
from collections.abc import Iterable
from urllib.parse import SplitResult, quote, unquote, urlsplit

_TRACKING = re.compile(
    r"utm_\w*|[gd]clid|gclsrc|[gw]braid|fbclid|msclkid|yclid|igshid|mc_[ce]id|_ga|_gl|_hsenc|_hsmi|mkt_tok"
    r"|srsltid|spm|spm_id_from|vd_source|ref_src",
    re.IGNORECASE,
)
_ESCAPE = re.compile(r"%([0-9a-fA-F]{2})?")
_UNRESERVED = re.compile(r"[\w.~-]", re.ASCII)
_WWW = re.compile(r"\A(www\.)+(?=.*\.)")


def _split(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url.strip())
        return parts if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 else None
    except ValueError:
        return None


def is_web(url: str) -> bool:
    return _split(url) is not None


def _bare(host: str) -> str:
    try:
        host = host if host.isascii() else host.encode("idna").decode()
    except UnicodeError:
        host = quote(host, errors="replace").lower()
    return _WWW.sub("", host.rstrip(".") or host)


def site(url: str) -> str:
    """The host without `www.`; empty for what is not a web address."""
    parts = _split(url)
    return _bare(parts.hostname or "") if parts else ""


def _respell(match: re.Match[str]) -> str:
    if not match[1]:
        return "%25"
    character = chr(int(match[1], 16))
    return character if _UNRESERVED.match(character) else match[0].upper()


def _escaped(text: str) -> str:
    return _ESCAPE.sub(_respell, quote(text, safe="%/:@!$&'()*+,;=?", errors="replace"))


def canonical(url: str) -> str:
    """The same for addresses of one page. It is an identity only: fetch the address as it was given."""
    if not (parts := _split(url)):
        return url
    host = site(url)
    host = f"[{host}]" if ":" in host else host
    if parts.port not in (None, 80, 443):
        host += f":{parts.port}"
    segments: list[str] = []
    for segment in _escaped(parts.path).split("/")[1:]:
        if segment == "..":
            del segments[-1:]
        elif segment != ".":
            segments.append(segment)
    pairs = [pair for pair in _escaped(parts.query).split("&") if pair]
    kept = [pair for pair in pairs if not _TRACKING.fullmatch(pair.partition("=")[0])]
    # The order of one name's values can matter, and a stable sort keeps it.
    query = "&".join(sorted(kept, key=lambda pair: pair.partition("=")[0]))
    # Single-page applications name their pages after `#/` or `#!`.
    route = f"#{_escaped(parts.fragment)}" if parts.fragment.startswith(("/", "!")) else ""
    return f"https://{host}{'/'.join(['', *segments]).rstrip('/')}{'?' if query else ''}{query}{route}"


def _is_under(parts: SplitResult, place: str) -> bool:
    domain, _, path = place.partition("/")
    if not f".{_bare(parts.hostname or '')}".endswith(f".{_bare(domain.lower())}"):
        return False
    return unquote(parts.path).lower().startswith(f"/{unquote(path).lower()}") if path else True


def allowed(url: str, include: Iterable[str] = (), exclude: Iterable[str] = ()) -> bool:
    """Each entry is a domain, which covers its subdomains and may be followed by the start of a path."""
    include = list(include)
    if not (parts := _split(url)):
        return not include
    if any(_is_under(parts, place) for place in exclude):
        return False
    return not include or any(_is_under(parts, place) for place in include)
