"""Lists of topics, as people send, paste and save them."""

from collections.abc import Sequence
from typing import Any

from citewell.schemas.batches import Layout
from citewell.topics import files, records
from citewell.topics.choice import TopicList, topics_of

__all__ = ["TopicList", "from_file", "from_items", "from_text"]


def from_items(items: Sequence[Any], layout: Layout) -> TopicList:
    """Each of these raises `Invalid` or `TooLarge`, with the cause, rather than guess."""
    return topics_of(records.table(enumerate(items, 1), layout), layout)


def from_text(text: str, layout: Layout) -> TopicList:
    return topics_of(files.read_text(text, "", layout), layout)


def from_file(data: bytes, name: str, layout: Layout) -> TopicList:
    return topics_of(files.read(data, name, layout), layout)
