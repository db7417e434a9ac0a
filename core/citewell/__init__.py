"""Citewell's Python client, and what its parts share."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from citewell.client import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]


def __getattr__(name: str) -> Any:
    # Every process imports this package, and most never need the client.
    if name in __all__:
        from citewell import client

        return getattr(client, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
