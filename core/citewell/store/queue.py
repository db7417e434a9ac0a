"""Redis carries step ids and wake-ups. Both may be lost: the sweeper and polling make up for it."""

import logging
from collections.abc import Collection
from functools import cached_property
from typing import Any

import redis

log = logging.getLogger(__name__)

RUN_STEP = "step.run"


class Queue:
    def __init__(self, url: str) -> None:
        self.url = url
        self.redis = redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=2)
        # Publishing ignores database numbers, so two fleets on one server need their own channels.
        self.channel = f"citewell:wake:{self.redis.get_connection_kwargs().get('db', 0)}"
        """Each message is a space-separated list of ids."""

    @cached_property
    def celery(self) -> Any:
        from celery import Celery

        app = Celery("citewell", broker=self.url, set_as_current=False)
        app.conf.update(task_ignore_result=True, task_publish_retry=False)
        return app

    def send(self, steps: Collection[tuple[int, str]], wake_ups: Collection[str]) -> None:
        from kombu.exceptions import OperationalError

        try:
            for step_id, queue in steps:
                self.celery.send_task(RUN_STEP, (step_id,), queue=queue, ignore_result=True)
            if wake_ups:
                self.redis.publish(self.channel, " ".join(wake_ups))
        except (redis.RedisError, OperationalError):
            log.warning("Redis is unreachable; the sweeper will send these steps")

    def close(self) -> None:
        self.redis.close()
