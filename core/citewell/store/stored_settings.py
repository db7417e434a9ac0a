"""Settings that the dashboard stores. The environment's values win over them.

A key goes only to the address that it was given for: a stored key is sealed together with that address, and a
key in the environment locks the settings that could send it elsewhere.
"""

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass

import psycopg

from citewell.errors import Invalid
from citewell.settings import Settings, environment, load_settings
from citewell.settings.models import ROLES, ModelSettings
from citewell.settings.sources import SourceSettings
from citewell.store.db import Store, Tx

log = logging.getLogger(__name__)

# These open the private network, see all traffic or start a program: they are for whoever runs the machine.
_ENVIRONMENT_ONLY = ("allow_networks", "proxy", "proxy_dns", "no_proxy", "chromium_path")
FIELDS = {
    field.alias: field
    for group in (ModelSettings, SourceSettings)
    for name, field in group.model_fields.items()
    if field.alias and name not in _ENVIRONMENT_ONLY
}
"""What can be stored, by the variable's name."""
SECRETS = {name for name, field in FIELDS.items() if "SecretStr" in repr(field.annotation)}
MAX_VALUE_CHARS = 200_000
# Stands for a key that cannot be decrypted, so that its provider fails aloud and no other takes its place.
_UNREADABLE = "unreadable"


def masked(value: str) -> str:
    """An address without the name and password that it may hold."""
    return re.sub(r"(?<=://)[^/?#]*@", "***@", value)


def _addresses(secret: str) -> list[str]:
    """The settings that say where a key goes. The first that is set decides."""
    prefix = secret.rpartition("_API_")[0]
    own = [name for name in FIELDS if re.fullmatch(rf"{prefix}_(BASE_|API_)?URL", name)]
    return [*own, "OPENAI_BASE_URL"] if prefix.removeprefix("CITEWELL_").lower() in ROLES else own


def _destination(secret: str, values: Mapping[str, str]) -> str:
    return next((values[name].rstrip("/") for name in _addresses(secret) if name in values), "")


def locks(env: Mapping[str, str]) -> dict[str, str]:
    """Each setting that cannot be stored now, with the variable that locks it."""
    locked = {name: name for name in FIELDS if name in env}
    for secret in sorted(SECRETS & env.keys(), reverse=True):
        for address in _addresses(secret):
            if address in env:
                break
            locked.setdefault(address, secret)
    return locked


@dataclass(frozen=True)
class Stored:
    version: int
    plain: dict[str, str]
    """Every stored name, with what may be shown of its value."""
    sealed: dict[str, str]

    def over(self, env: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
        """The values in force, and the stored secrets that must be entered again."""
        locked = locks(env)
        own = {name: value for name, value in self.plain.items() if name in FIELDS and name not in locked}
        given_for, stale = {}, []
        for name in own.keys() & self.sealed.keys():
            from citewell.secrets import unseal

            try:
                given_for[name], own[name] = json.loads(unseal(load_settings(env), self.sealed[name]))
            except Invalid:
                stale.append(name)
        values = {**own, **env}
        for name in SECRETS & given_for.keys():
            if given_for[name] != _destination(name, values):
                stale.append(name)
                del values[name]
        return values, sorted(stale)


def read(tx: Tx, *, lock: bool = False) -> Stored:
    (row,) = tx.all(f"SELECT * FROM stored_settings {'FOR UPDATE' if lock else ''}")
    return Stored(**row)


def save(tx: Tx, env: Mapping[str, str], changes: Mapping[str, str]) -> None:
    """Stores all of `changes` or, raising `Invalid`, none. A blank value removes a setting."""
    from citewell.secrets import seal

    changes = {name: value.strip() for name, value in changes.items()}
    locked = locks(env)
    for name, value in changes.items():
        if name not in FIELDS:
            raise Invalid(f"{name[:100]} cannot be stored. If it is a setting, put it in the environment.")
        if name in locked:
            raise Invalid(f"{name} is locked, because {locked[name]} is set in the environment.")
        if len(value) > MAX_VALUE_CHARS:
            raise Invalid(f"{name} may be at most {MAX_VALUE_CHARS:,} characters.")
    stored = read(tx, lock=True)
    before, _ = stored.over(env)
    after = {name: value for name, value in {**before, **changes}.items() if value}
    settings = load_settings(after)
    for name in sorted(SECRETS & (before.keys() - changes.keys())):
        if _destination(name, before) != _destination(name, after):
            raise Invalid(f"The address has changed: enter {name} again, or remove it.", code="key_needed")
    plain, sealed = (
        {n: v for n, v in old.items() if n not in changes} for old in (stored.plain, stored.sealed)
    )
    for name in changes.keys() & after.keys():
        plain[name] = _UNREADABLE if name in SECRETS else masked(after[name])
        if name in SECRETS or plain[name] != after[name]:
            sealed[name] = seal(settings, json.dumps([_destination(name, after), after[name]]))
    tx.execute("UPDATE stored_settings SET version = version + 1, plain = %s, sealed = %s", (plain, sealed))


def _newer(tx: Tx, version: int) -> Stored | None:
    row = tx.first("SELECT * FROM stored_settings WHERE version <> %s", (version,))
    return Stored(**row) if row else None


class LiveSettings:
    """`current` is the environment over what is stored. Each process calls `refresh` about once a second."""

    def __init__(self, store: Store, env: Mapping[str, str] | None = None) -> None:
        self.store = store
        self.env = environment() if env is None else env
        self.current: Settings = load_settings(self.env)
        self._version = -1

    @property
    def loaded(self) -> bool:
        """Until this is true, `current` lacks what is stored."""
        return self._version >= 0

    def refresh(self) -> None:
        """Keeps the last settings while Postgres is away."""
        try:
            stored = self.store.call(_newer, self._version)
        except psycopg.Error:
            return
        if not stored:
            return
        values, stale = stored.over(self.env)
        if stale:
            log.error(
                "Enter these again: their address or CITEWELL_SECRET_KEY has changed: %s", ", ".join(stale)
            )
        try:
            self.current = load_settings(values)
        except Invalid as error:
            log.error("The stored settings are not used: %s", error.message)
        self._version = stored.version
