from pydantic import Field

from citewell.settings.base import Group, Keys


class ModelSettings(Group):
    model: str | None = None
    """The default model. Without one, jobs give a digest."""
    openai_base_url: str | None = Field(None, alias="OPENAI_BASE_URL")
    """The default model's OpenAI-compatible address."""
    openai_api_key: Keys = Field((), alias="OPENAI_API_KEY")
    """The default model's keys."""
