"""What a receiver needs from the next stage, which is `ingest.ingester.Ingester`."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Protocol

from tierwatch_collector.receivers.memory_limiter import MemoryLimiter


@dataclass(frozen=True)
class Sender:
    """What the server knows about a request. No attribute of a span can change it."""

    # The agent whose token came with the request. The spans belong to it, whatever they say.
    agent: str = ""
    imported: bool = False
    # The token's user and environment, if it is bound to them. They too outrank the spans.
    user: str = ""
    environment: str = ""
    # The request came with no named token, which only loopback allows.
    anonymous: bool = False


class Consumer(Protocol):
    memory_limiter: MemoryLimiter

    def submit(self, body: bytes, sender: Sender) -> Future[int]: ...
