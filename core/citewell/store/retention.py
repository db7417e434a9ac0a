"""Deleting what is no longer wanted."""

from collections.abc import Sequence

from citewell.settings import Settings
from citewell.store.db import Store, Tx


def drop_orphans(tx: Tx, page_ids: Sequence[str]) -> None:
    pass


def clean(store: Store, settings: Settings) -> None:
    pass
