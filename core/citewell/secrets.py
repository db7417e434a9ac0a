"""Encrypts what must be stored and read back, such as a provider's key."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken

from citewell.errors import Invalid
from citewell.settings import Settings


def _cipher(settings: Settings) -> Fernet:
    if not settings.secret_key:
        raise Invalid(
            "Set CITEWELL_SECRET_KEY to the same long random value for the API and every worker.",
            code="bad_setting",
        )
    digest = hashlib.sha256(settings.secret_key.get_secret_value().encode()).digest()
    return Fernet(base64.urlsafe_b64encode(digest))


def seal(settings: Settings, text: str) -> str:
    return _cipher(settings).encrypt(text.encode()).decode()


def unseal(settings: Settings, sealed: str) -> str:
    """Raises `Invalid` if the secret key is not the one that sealed it."""
    try:
        return _cipher(settings).decrypt(sealed).decode()
    except InvalidToken:
        raise Invalid(
            "A stored secret was encrypted with another CITEWELL_SECRET_KEY. Restore that value, "
            "or enter the secret again.",
            code="bad_setting",
        ) from None
