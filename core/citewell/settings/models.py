"""The default model, and what each role has of its own."""

import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from citewell.settings.base import Group, Keys

ROLES = ("chat", "plan", "compress", "evaluate", "write", "verify")
OPENAI_URL = "https://api.openai.com/v1"
GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
GEMINI_MODEL, GEMINI_SMALL_MODEL = "gemini-flash-latest", "gemini-flash-lite-latest"


def _address(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http or https address, such as http://localhost:11434/v1")
    return value.rstrip("/").removesuffix("/chat/completions")


def _sendable(keys: Keys) -> Keys:
    if not all(key.get_secret_value().isascii() and key.get_secret_value().isprintable() for key in keys):
        raise ValueError("holds a character that no key has; copy it again")
    return keys


Address = Annotated[str, AfterValidator(_address)]
ModelKeys = Annotated[Keys, AfterValidator(_sendable)]
Context = Annotated[int, Field(ge=2048)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Body = Annotated[dict[str, Any], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)]


@dataclass(frozen=True)
class Role:
    name: str
    model: str
    base_url: str = field(repr=False)
    keys: tuple[str, ...] = field(repr=False)
    context_tokens: int | None
    prices: tuple[float, float] | None
    """US dollars for a million tokens in and out, where the settings give them."""
    reasoning_effort: str | None
    extra_body: dict[str, Any]
    address_setting: str
    key_setting: str
    model_setting: str

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).netloc.rpartition("@")[2].lower()

    @property
    def label(self) -> str:
        return f"{self.model} at {self.host}"


_OWN: dict[str, tuple[Any, Any, str]] = {
    "model": (str | None, None, "model"),
    "base_url": (Address | None, None, "address. With one, it inherits no key"),
    "api_key": (ModelKeys, (), "keys"),
    "context_tokens": (Context | None, None, "context size"),
    "input_price": (Price | None, None, "price for a million tokens in"),
    "output_price": (Price | None, None, "price for a million tokens out"),
    "reasoning_effort": (str | None, None, "reasoning effort"),
    "extra_body": (Body | None, None, "extra request fields"),
}

if TYPE_CHECKING:
    _RoleSettings = Group
else:
    _RoleSettings = create_model(
        "RoleSettings",
        __base__=Group,
        **{
            f"{role}_{name}": (kind, Field(default, description=f"The {role} role's {meaning}."))
            for role in ROLES
            for name, (kind, default, meaning) in _OWN.items()
        },
    )


class ModelSettings(_RoleSettings):
    model: str | None = None
    """The default model. Without one, jobs give a digest."""
    openai_base_url: Address | None = Field(None, alias="OPENAI_BASE_URL")
    """The default model's OpenAI-compatible address."""
    openai_api_key: ModelKeys = Field((), alias="OPENAI_API_KEY")
    """The default model's keys."""
    gemini_api_key: ModelKeys = Field((), alias="GEMINI_API_KEY")
    """Keys for Gemini. With no other model setting, Gemini serves every role."""
    context_tokens: Context | None = None
    """The default model's context size. Unset, 32,768 is tried and a smaller one is learned."""
    input_price: Price | None = None
    """The default model's price in US dollars for a million tokens in. Unset, it is looked up."""
    output_price: Price | None = None
    """The default model's price in US dollars for a million tokens out."""
    reasoning_effort: str | None = None
    """Sent as `reasoning_effort`. Unset, models are asked to think little, which is faster and cheaper."""
    extra_body: Body | None = None
    """A JSON object of fields to add to each request to the default address."""
    model_concurrency: int | None = Field(None, ge=1)
    """Calls that the fleet makes at once to a model server, for each key. Unset, it is learned."""
    model_rpm: float | None = Field(None, gt=0)
    """Calls a minute to a model server, for each key."""
    model_tpm: int | None = Field(None, ge=2048)
    """Tokens a minute to a model server, for each key. No prompt is made larger than this."""
    model_silence_seconds: float = Field(120, gt=0)
    """How long a model may write nothing. Too short cuts calls that queue at a small server; too long
    delays the retry of a call that hangs."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for prefix in ("", *(f"{role}_" for role in ROLES)):
            name = f"CITEWELL_{prefix.upper()}"
            if (getattr(self, f"{prefix}input_price") is None) != (
                getattr(self, f"{prefix}output_price") is None
            ):
                raise ValueError(f"Set both {name}INPUT_PRICE and {name}OUTPUT_PRICE, or neither.")
        return self

    def role(self, name: str) -> Role | None:
        """The model that serves a role, or None where there is none."""

        def own(setting: str) -> Any:
            return getattr(self, f"{name}_{setting}")

        prefix = f"CITEWELL_{name.upper()}_"
        url = own("base_url")
        model = own("model") or self.model
        gemini = bool(self.gemini_api_key) and not url and self.openai_base_url in (None, GEMINI_URL)
        if gemini and not model:
            model = GEMINI_SMALL_MODEL if name in ("chat", "compress") else GEMINI_MODEL
        if not model:
            return None

        address_setting = f"{prefix}BASE_URL" if url else "OPENAI_BASE_URL"
        keys: Keys
        if url:
            keys, key_setting = (), f"{prefix}API_KEY"
        elif gemini and model.removeprefix("models/").startswith(("gemini", "gemma")):
            url, keys, key_setting = GEMINI_URL, self.gemini_api_key, "GEMINI_API_KEY"
        else:
            url, keys, key_setting = self.openai_base_url or OPENAI_URL, self.openai_api_key, "OPENAI_API_KEY"
        if own("api_key"):
            keys, key_setting = own("api_key"), f"{prefix}API_KEY"

        # What describes the default server or model says nothing of another.
        same_server = not own("base_url")
        same_model = same_server and own("model") in (None, self.model)
        prices = None
        if own("input_price") is not None:
            prices = (own("input_price"), own("output_price"))
        elif same_model and self.input_price is not None and self.output_price is not None:
            prices = (self.input_price, self.output_price)
        return Role(
            name=name,
            model=model,
            base_url=url,
            keys=tuple(key.get_secret_value() for key in keys),
            context_tokens=own("context_tokens") or (self.context_tokens if same_server else None),
            prices=prices,
            reasoning_effort=own("reasoning_effort") or (self.reasoning_effort if same_server else None),
            extra_body=own("extra_body") or (self.extra_body if same_server else None) or {},
            address_setting=address_setting,
            key_setting=key_setting,
            model_setting=f"{prefix}MODEL" if own("model") else "CITEWELL_MODEL",
        )
