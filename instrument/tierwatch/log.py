"""The library's logger. It imports `logging` on first use, so that the hook starts faster."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from logging import Logger


def logger() -> "Logger":
    import logging

    return logging.getLogger("tierwatch")
