"""Who is signed in to the dashboard. Tokens are stored hashed."""

import secrets
from datetime import timedelta

from citewell.store.db import Tx
from citewell.store.keys import ADMIN, digest

SESSION_LIFE = timedelta(days=30)
LINK_LIFE = timedelta(minutes=15)


def sign_in_link(tx: Tx, base_url: str) -> str:
    """An address that signs the admin in, once and soon."""
    token = secrets.token_urlsafe(24)
    tx.execute("DELETE FROM sign_in_links WHERE expires_at < now()")
    tx.execute("INSERT INTO sign_in_links VALUES (%s, now() + %s)", (digest(token), LINK_LIFE))
    return f"{base_url.rstrip('/')}/sign-in?token={token}"


def use_link(tx: Tx, token: str) -> bool:
    return bool(
        tx.execute("DELETE FROM sign_in_links WHERE hash = %s AND expires_at > now()", (digest(token),))
    )


def start(tx: Tx, owner: str, admin_key: str) -> str:
    """Returns the token for the cookie. The session ends with the owner's key."""
    token = secrets.token_urlsafe(32)
    key_id, proof = (None, digest(token + admin_key)) if owner == ADMIN else (owner, None)
    tx.execute("DELETE FROM sessions WHERE expires_at < now()")
    tx.execute(
        "INSERT INTO sessions VALUES (%s, %s, %s, now() + %s)", (digest(token), key_id, proof, SESSION_LIFE)
    )
    return token


def owner_of(tx: Tx, token: str, admin_key: str) -> str | None:
    owner: str | None = tx.value(
        """SELECT coalesce(key_id, %s) FROM sessions
           WHERE hash = %s AND expires_at > now() AND (key_id IS NOT NULL OR admin_proof = %s)""",
        (ADMIN, digest(token), digest(token + admin_key)),
    )
    return owner


def end(tx: Tx, token: str) -> None:
    tx.execute("DELETE FROM sessions WHERE hash = %s", (digest(token),))
