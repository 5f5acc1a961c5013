"""The logger for code that the hook loads. It imports `logging` lazily, as that is slow."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger


def logger() -> "Logger":
    import logging

    return logging.getLogger("tierwatch")
