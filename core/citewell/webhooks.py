"""The secret that signs an API key's webhooks."""

import base64
import hmac

from citewell.errors import Invalid
from citewell.settings import Settings


def secret_for(settings: Settings, owner: str) -> str:
    """Derived from the server's secret key, so that the database never holds it."""
    if not settings.secret_key:
        raise Invalid(
            "Webhooks are signed: set CITEWELL_SECRET_KEY to the same long random value for the API and "
            "every worker.",
            code="bad_setting",
        )
    key = hmac.digest(settings.secret_key.get_secret_value().encode(), f"webhooks {owner}".encode(), "sha256")
    return f"whsec_{base64.b64encode(key).decode()}"
