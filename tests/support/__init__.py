"""Real servers and processes for tests and benchmarks."""

from tests.support.cli import Cli
from tests.support.environment import ROOT, clean_environment, eventually, no_search
from tests.support.servers import TestServers
from tests.support.stack import Stack

__all__ = ["ROOT", "Cli", "Stack", "TestServers", "clean_environment", "eventually", "no_search"]
