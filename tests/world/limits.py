"""Providers' limits, answered as providers answer them."""

import math
import time
from collections import deque

from tests.world.exchange import Reply


def too_many(wait_seconds: float) -> Reply:
    error = {"message": "Rate limit reached", "type": "requests", "code": "rate_limit_exceeded"}
    return Reply(429, {"error": error}, {"retry-after": str(math.ceil(wait_seconds))})


class Window:
    """Admits so many requests in any stretch of so many seconds."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.admitted: deque[float] = deque()

    def refusal(self, limit: int | None) -> Reply | None:
        if limit is None:
            return None
        now = time.monotonic()
        while self.admitted and self.admitted[0] <= now - self.seconds:
            self.admitted.popleft()
        if len(self.admitted) >= limit:
            return too_many(self.admitted[0] + self.seconds - now)
        self.admitted.append(now)
        return None
