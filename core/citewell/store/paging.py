from collections.abc import Callable
from typing import Any, TypeVar

from citewell.schemas.common import Listing

T = TypeVar("T")


def part(items: list[T], limit: int, position: Callable[[Any], object] = lambda item: item.id) -> Listing[T]:
    """One part of a list, from a query for `limit + 1` items: the extra one shows that more follow."""
    return Listing(data=items[:limit], next=str(position(items[limit - 1])) if len(items) > limit else None)
