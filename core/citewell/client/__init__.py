"""A typed client for a Citewell server. Failures are the classes of `citewell.errors`."""

from citewell.client.asynchronous import AsyncClient
from citewell.client.blocking import Client
from citewell.client.errors import JobFailed, Unreachable

__all__ = ["AsyncClient", "Client", "JobFailed", "Unreachable"]
