"""Settings come from the environment, then `.env`, then what the dashboard stored."""

import os
from collections.abc import Mapping

from dotenv import dotenv_values
from pydantic import ValidationError

from citewell.errors import Invalid
from citewell.settings.batches import BatchSettings
from citewell.settings.fleet import FleetSettings
from citewell.settings.interfaces import InterfaceSettings
from citewell.settings.models import ModelSettings
from citewell.settings.server import ServerSettings
from citewell.settings.sources import SourceSettings


class Settings(
    ServerSettings, ModelSettings, SourceSettings, FleetSettings, InterfaceSettings, BatchSettings
):
    pass


def environment() -> dict[str, str]:
    """The variables that are set and not blank, with the process's own over those of `./.env`."""
    values = {**dotenv_values(".env", encoding="utf-8-sig", interpolate=False), **os.environ}
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


def load_settings(values: Mapping[str, str] | None = None) -> Settings:
    """Raises `Invalid`, naming the setting but not its value."""
    try:
        return Settings.model_validate(environment() if values is None else values)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise Invalid(": ".join([*map(str, problem["loc"][:1]), message]), code="bad_setting") from None
