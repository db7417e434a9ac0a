"""A stand-in for the outside world, for tests and benchmarks: search, pages and a model on loopback."""

from tests.world.corpus import MIRRORS, PRICES, QUESTIONS, Document, Question, default_corpus, load_corpus
from tests.world.exchange import Reply, Request
from tests.world.process import WorldProcess
from tests.world.world import World

__all__ = [
    "MIRRORS",
    "PRICES",
    "QUESTIONS",
    "Document",
    "Question",
    "Reply",
    "Request",
    "World",
    "WorldProcess",
    "default_corpus",
    "load_corpus",
]
