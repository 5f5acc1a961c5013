"""Matches the arguments of a decorated function with the names of its parameters."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from tierwatch.log import logger

Target = str | Callable[[dict[str, Any]], str]


class Binder:
    """Leaves out default values, so that the digest equals that of the JSON that the model sent."""

    def __init__(self, function: Callable[..., Any], ignore: Collection[str]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:  # Some built-in functions have no signature.
            parameters = []
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._ignored = [ignore] if isinstance(ignore, str) else [*ignore]
        if self._positional[:1] in (["self"], ["cls"]):
            self._ignored.append(self._positional[0])

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not args and not self._ignored:
            return kwargs.copy()
        arguments = dict(zip(self._positional, args, strict=False))
        if len(args) > len(self._positional):
            arguments[self._rest] = args[len(self._positional) :]
        for name, value in kwargs.items():
            # `**kwargs` may repeat a positional-only name, and must not hide its value.
            arguments[f"**{name}" if name in arguments else name] = value
        for name in self._ignored:
            arguments.pop(name, None)
        return arguments


def target_of(target: Target, arguments: dict[str, Any]) -> str:
    """Fill in the target. If that fails, return nothing, so that the classifier finds one."""
    try:
        return str(target(dict(arguments))) if callable(target) else target.format_map(arguments)
    except Exception as error:
        kind = type(error).__name__
        logger().warning("tierwatch could not fill in the target %r: %s", target, kind)
        return ""
