"""Redis carries step ids and wake-ups. Both may be lost: the sweeper and polling make up for it."""

import base64
import logging
import secrets
from collections.abc import Collection
from typing import Any
from urllib.parse import parse_qs, urlsplit

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from citewell.errors import Invalid

log = logging.getLogger(__name__)

RUN_STEP = "step.run"
CLIENT_OPTIONS: dict[str, Any] = {"socket_timeout": 5, "socket_connect_timeout": 2, "max_connections": 2000}


def _message(step_id: int, queue: str) -> bytes:
    """Celery's message protocol 2. Writing it here spares the API Celery's import, and batches the sends."""
    task_id = f"{step_id}-{secrets.token_hex(6)}"
    return orjson.dumps(
        {
            "body": base64.b64encode(b"[[%d],{},{}]" % step_id).decode(),
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": RUN_STEP, "id": task_id, "step": step_id},
            "properties": {
                "body_encoding": "base64",
                "delivery_tag": task_id,
                "delivery_info": {"exchange": "", "routing_key": queue},
            },
        }
    )


class Queue:
    def __init__(self, url: str) -> None:
        """Takes `redis://`, `rediss://` or `unix:///path/to/socket?db=0`."""
        self.url = url
        try:
            # One retry replaces a connection that died with a restart.
            self.redis = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 1), **CLIENT_OPTIONS)
        except ValueError:
            message = "CITEWELL_REDIS_URL must be a redis://, rediss:// or unix:// address."
            raise Invalid(message, code="bad_setting") from None
        self._database = self.redis.get_connection_kwargs().get("db", 0)
        # Publishing ignores database numbers, so two fleets on one server need their own channels.
        self.channel = f"citewell:wake:{self._database}"
        """Each message is a space-separated list of ids."""

    @property
    def broker_url(self) -> str:
        """The same server as Celery spells it."""
        parts = urlsplit(self.url)
        if parts.scheme == "unix":
            return f"redis+socket://{parts.netloc}{parts.path}?virtual_host={self._database}"
        query = parts.query
        if parts.scheme == "rediss" and "ssl_cert_reqs" not in parse_qs(query):
            # Celery would otherwise accept any certificate.
            query = f"{query}&ssl_cert_reqs=required".lstrip("&")
        return parts._replace(query=query).geturl()

    def send(
        self, steps: Collection[tuple[int, str]], wake_ups: Collection[str] = (), *, first: bool = False
    ) -> None:
        """`first` puts the steps at the head of their queues."""
        if not steps and not wake_ups:
            return
        pipeline = self.redis.pipeline(transaction=False)
        push = pipeline.rpush if first else pipeline.lpush
        for queue in {queue for _, queue in steps}:
            push(queue, *(_message(step_id, queue) for step_id, its in steps if its == queue))
        if wake_ups:
            pipeline.publish(self.channel, " ".join(wake_ups))
        try:
            pipeline.execute()
        except redis.RedisError:
            log.warning("Redis is unreachable; the sweeper will send these steps")

    def queued(self, queue: str) -> set[int]:
        """The ids of the steps that have a message in a queue."""
        messages: Any = self.redis.lrange(queue, 0, -1)
        return {orjson.loads(message)["headers"].get("step") for message in messages}

    def close(self) -> None:
        self.redis.close()
