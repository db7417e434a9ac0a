from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from citewell.errors import Invalid
from citewell.settings.base import CommaSeparated, Group, Keys, Names

# In their default order. Each has the fields `<name>_url` and `<name>_api_key`, where it needs them.
SEARCH_PROVIDERS = ("searxng", "tavily", "deepseek", "exa", "perplexity", "brave", "bocha", "serper")
KEYLESS_PROVIDERS = ("ddgs", "wikipedia", "arxiv")
READERS = ("firecrawl", "crawl4ai", "jina", "deepseek")


def _address(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with http:// or https://")
    return value.partition("?")[0].rstrip("/")


def _proxy(value: SecretStr) -> SecretStr:
    try:
        parts = urlsplit(value.get_secret_value())
        if parts.scheme in ("http", "socks5", "socks5h") and parts.hostname and parts.port:
            return value
    except ValueError:
        pass
    raise ValueError("must look like http://host:port or socks5://host:port")


def _network(value: Any) -> IPv4Network | IPv6Network:
    try:
        return ip_network(value, strict=False)
    except ValueError:
        raise ValueError("must list ranges such as 10.0.0.0/8, separated by commas") from None


def _domain(value: str) -> str:
    host = urlsplit(value if "//" in value else f"//{value}").hostname or ""
    return host.removeprefix("*").strip(".").removeprefix("www.").encode("idna").decode()


def _among(*known: str) -> AfterValidator:
    def check(names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(name.lower() for name in names))
        if not set(names) <= set(known):
            raise ValueError(f"may list only {', '.join(known)}")
        return names

    return AfterValidator(check)


Address = Annotated[str, AfterValidator(_address)]
Networks = Annotated[
    tuple[Annotated[IPv4Network | IPv6Network, BeforeValidator(_network)], ...], CommaSeparated
]


class SourceSettings(Group):
    search_providers: Annotated[Names, _among(*SEARCH_PROVIDERS, *KEYLESS_PROVIDERS)] = ()
    """The only search providers to use, in order. By default all that have a key or an address."""
    search_rps: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Searches a second, for each provider and key, over the whole fleet."""
    searxng_url: Address | None = Field(None, alias="SEARXNG_URL")
    """Your SearXNG, with the JSON format on."""
    tavily_api_key: Keys = Field((), alias="TAVILY_API_KEY")
    """Keys for Tavily."""
    tavily_url: Address | None = Field(None, alias="TAVILY_BASE_URL")
    """Another service of Tavily's shape."""
    deepseek_api_key: Keys = Field((), alias="DEEPSEEK_API_KEY")
    """Keys for DeepSeek Search and DeepSeek Fetch."""
    deepseek_url: Address | None = Field(None, alias="DEEPSEEK_BASE_URL")
    """Another address for DeepSeek Search and Fetch."""
    exa_api_key: Keys = Field((), alias="EXA_API_KEY")
    """Keys for Exa."""
    exa_url: Address | None = Field(None, alias="EXA_BASE_URL")
    """Another address for Exa."""
    perplexity_api_key: Keys = Field((), alias="PERPLEXITY_API_KEY")
    """Keys for Perplexity Search."""
    perplexity_url: Address | None = Field(None, alias="PERPLEXITY_BASE_URL")
    """Another address for Perplexity Search."""
    brave_api_key: Keys = Field((), alias="BRAVE_API_KEY")
    """Keys for Brave Search."""
    brave_url: Address | None = Field(None, alias="BRAVE_BASE_URL")
    """Another address for Brave Search."""
    bocha_api_key: Keys = Field((), alias="BOCHA_API_KEY")
    """Keys for Bocha."""
    bocha_url: Address | None = Field(None, alias="BOCHA_BASE_URL")
    """Another address for Bocha."""
    serper_api_key: Keys = Field((), alias="SERPER_API_KEY")
    """Keys for Serper."""
    serper_url: Address | None = Field(None, alias="SERPER_BASE_URL")
    """Another address for Serper."""
    wikipedia_url: Address | None = Field(None, alias="WIKIPEDIA_BASE_URL")
    """A mirror of Wikipedia. `{language}` in it stands for the language's code."""
    arxiv_url: Address | None = Field(None, alias="ARXIV_BASE_URL")
    """A mirror of arXiv's API."""
    dify_url: Address | None = Field(None, alias="DIFY_BASE_URL")
    """Your Dify. By default Dify's cloud."""
    dify_api_key: Keys = Field((), alias="DIFY_API_KEY")
    """A Dify knowledge-base key."""
    dify_datasets: Names = Field((), alias="DIFY_DATASET_ID")
    """Ids of the Dify knowledge bases to search. Every Citewell key can search them."""

    readers: Annotated[Names, _among(*READERS, "none")] = ()
    """Reader services to try after HTTP and Chromium, in order, or `none`. By default all that are set up."""
    firecrawl_api_key: Keys = Field((), alias="FIRECRAWL_API_KEY")
    """Keys for Firecrawl."""
    firecrawl_url: Address | None = Field(None, alias="FIRECRAWL_API_URL")
    """Your own Firecrawl."""
    crawl4ai_url: Address | None = Field(None, alias="CRAWL4AI_URL")
    """Your Crawl4AI server."""
    crawl4ai_api_key: Keys = Field((), alias="CRAWL4AI_API_TOKEN")
    """Its token."""
    jina_api_key: Keys = Field((), alias="JINA_API_KEY")
    """Keys for Jina Reader. To use it without one, list `jina` in CITEWELL_READERS."""
    jina_url: Address | None = Field(None, alias="JINA_BASE_URL")
    """Your own Jina Reader."""

    blocklist: Annotated[tuple[Annotated[str, AfterValidator(_domain)], ...], CommaSeparated] = ()
    """Domains that no job searches or reads."""
    allow_networks: Networks = ()
    """Private ranges that may be crawled, such as `10.1.0.0/16`."""
    proxy: Annotated[SecretStr, AfterValidator(_proxy)] | None = None
    """An outbound proxy for providers, pages and Chromium: `http://host:port` or `socks5://host:port`."""
    proxy_dns: bool = False
    """Let the proxy look up pages' names, where this machine's DNS is absent or wrong."""
    no_proxy: Names = Field((), alias="NO_PROXY")
    """Domains and addresses to reach without the proxy."""
    contact: str | None = Field(None, pattern=r"^[ -~]{1,200}$")
    """An address or e-mail added to the user agent, so that a site's owner can reach you."""
    host_connections: int = Field(4, ge=1)
    """Pages fetched at once from one site, over the whole fleet. More is faster and less polite."""
    fetch_seconds: float = Field(8, gt=0, le=120)
    """How long a page may stay silent. A large body gets longer while it keeps coming."""
    page_cache_seconds: float = Field(86_400, ge=0, le=1e9)
    """How long a page is reused."""
    search_cache_seconds: float = Field(3_600, ge=0, le=1e9)
    """How long search results are reused."""
    browser_pages: int = Field(3, ge=0, le=64)
    """Pages that a worker's Chromium loads at once, and as many again for batches. 0 turns it off."""
    chromium_path: str | None = None
    """The browser's program. By default Chromium or Chrome on the PATH, else Playwright's own."""

    @model_validator(mode="after")
    def _listed_are_set_up(self) -> Self:
        for name in (*self.search_providers, *self.readers):
            if name not in (*KEYLESS_PROVIDERS, "jina", "none") and not self._is_set_up(name):
                raise ValueError(f"{name} is listed as a provider or reader: set {self.needs(name)}")
        return self

    def address_of(self, name: str) -> str | None:
        """The address that the operator gave a provider or reader."""
        return getattr(self, f"{name}_url", None)

    def keys_of(self, name: str) -> tuple[str, ...]:
        return tuple(key.get_secret_value() for key in getattr(self, f"{name}_api_key", ()))

    @classmethod
    def variable(cls, field: str) -> str | None:
        return cls.model_fields[field].alias if field in cls.model_fields else None

    @classmethod
    def needs(cls, name: str) -> str | None:
        """The variable that turns a provider or reader on."""
        return cls.variable(f"{name}_url" if name in ("searxng", "crawl4ai") else f"{name}_api_key")

    def _is_set_up(self, name: str) -> bool:
        if name in ("searxng", "crawl4ai"):
            return bool(self.address_of(name))
        # These also come self-hosted, without keys.
        return bool(self.keys_of(name) or (name in ("tavily", "firecrawl", "jina") and self.address_of(name)))

    def web_providers(self, names: Sequence[str] = ()) -> list[str]:
        """The web search providers among `names`, or with no names the default ones. Raises `Invalid`."""
        configured = [name for name in SEARCH_PROVIDERS if self._is_set_up(name)]
        if not names:
            return list(self.search_providers) or configured or ["ddgs", "wikipedia"]
        usable = list(self.search_providers) or [*configured, *KEYLESS_PROVIDERS]
        if self.dify_api_key and self.dify_datasets:
            usable.append("dify")
        wanted = list(dict.fromkeys(name.lower() for name in names))
        for name in wanted:
            if name not in usable:
                known = name in (*SEARCH_PROVIDERS, *KEYLESS_PROVIDERS, "dify")
                problem = "is not set up on this server" if known else "is not a search provider"
                raise Invalid(f"providers: {name!r} {problem}. Choose from {', '.join(usable)}.")
        return [name for name in wanted if name != "dify"]

    def web_chains(self, names: Sequence[str], *, merge: bool) -> list[list[str]]:
        """The web searches to run for a query, each a list of fallbacks. Raises `Invalid`."""
        providers = self.web_providers(names)
        return [[name] for name in providers] if merge or not providers else [providers]

    def knowledge_chains(self, names: Sequence[str]) -> list[list[str]]:
        if not self.dify_api_key or (names and "dify" not in map(str.lower, names)):
            return []
        return [[f"dify:{dataset}"] for dataset in self.dify_datasets]

    def page_readers(self) -> list[str]:
        if self.readers:
            return [name for name in self.readers if name != "none"]
        return [name for name in READERS if self._is_set_up(name)]

    def proxy_for(self, url: str) -> str | None:
        """The proxy that leads to `url`, or None to go straight there."""
        if not self.proxy:
            return None
        proxy = self.proxy.get_secret_value()
        host = urlsplit(url).hostname or ""
        if any(
            entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.').lower()}") for entry in self.no_proxy
        ):
            return None
        try:
            is_local = not ip_address(host).is_global
        except ValueError:
            return proxy if "." in host and not host.endswith((".local", ".internal")) else None
        # A proxy on another machine cannot be expected to reach this one's neighbours.
        beside_us = (urlsplit(proxy).hostname or "").startswith(("127.", "localhost", "::1"))
        return None if is_local and not beside_us else proxy
