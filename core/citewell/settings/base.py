from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, SecretStr


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaSeparated = BeforeValidator(_split)
Names = Annotated[tuple[str, ...], CommaSeparated]
Keys = Annotated[tuple[SecretStr, ...], CommaSeparated]


class Group(BaseModel):
    """Field `x` is the variable `CITEWELL_X`, unless its alias gives a provider's own name for it."""

    model_config = ConfigDict(
        alias_generator=lambda name: f"CITEWELL_{name.upper()}",
        frozen=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )
