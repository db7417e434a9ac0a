"""Settings that the dashboard stores."""

from citewell.settings import Settings, load_settings
from citewell.store.db import Store


class LiveSettings:
    """`current` is the environment over what is stored. Each process calls `refresh` about once a second."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.current: Settings = load_settings()

    def refresh(self) -> None:
        pass
