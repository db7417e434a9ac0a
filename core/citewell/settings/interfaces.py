from pydantic import Field

from citewell.settings.base import Group


class InterfaceSettings(Group):
    chat_confirm_plans: bool = False
    """In a chat, a deep job shows its plan and waits for a yes."""
    chat_disconnect_seconds: float = Field(60, ge=0, le=86_400)
    """How long a quick or standard job outlives its chat's connection, in case the request is repeated.
    Too short a time cancels jobs whose client only timed out."""
