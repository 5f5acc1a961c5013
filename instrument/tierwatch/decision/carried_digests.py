"""Digests of a call's values, by which a policy's sequence compares it with another call.

Example: `carry: {order_id: result.id}` says that a refund's `order_id` must equal the `id` that an
earlier lookup returned. The lookup's span then holds `{"result.id": "<digest>"}`.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tierwatch.decision.checks.carried import ABSENT, carried_paths, carried_values, parsed_json
from tierwatch.decision.context import CallContext
from tierwatch.digests import value_digest
from tierwatch.redaction import Redactor
from tierwatch.redaction.names import argument_kind

MAX_VALUES = 128

_MAX_LIST_ITEMS = 16
_MAX_KEY_CHARS = 64


def carried_digests(context: CallContext, result: Any = ABSENT) -> dict[str, str]:
    call, policies = context.call, context.policies
    paths = context.assessment.carried_paths
    if policies.servers is not None and policies.servers is not policies.ours:
        paths = paths + carried_paths(call.tool, policies.servers.policy)
    try:
        if policies.know_server:
            return carried_values(paths, call.arguments, result) if paths else {}
        # The server's sequences are not known yet, so send a digest of every value.
        guessed = islice(_every_value(call.arguments, result, policies.ours.redactor), MAX_VALUES)
        return dict(guessed) | carried_values(paths, call.arguments, result)
    except RecursionError:  # A text held JSON that is nested too deeply to encode again.
        return {}


def _every_value(arguments: Any, result: Any, redactor: Redactor) -> Iterator[tuple[str, str]]:
    """Yield each value's dotted path and digest, starting with the least nested values."""
    if result is not ABSENT:
        yield "result", value_digest(result)
    queue = deque([("arguments", arguments), ("result", result)])
    while queue:
        path, value = queue.popleft()
        for step, child in _children(parsed_json(value), redactor):
            yield f"{path}.{step}", value_digest(child)
            queue.append((f"{path}.{step}", child))


def _children(value: Any, redactor: Redactor) -> Iterator[tuple[object, Any]]:
    if isinstance(value, list):
        yield from islice(enumerate(value), _MAX_LIST_ITEMS)
    elif isinstance(value, dict):
        for key, child in value.items():
            # The digest of a weak password can be reversed, and a key can itself be a secret.
            nameable = len(key) <= _MAX_KEY_CHARS and "." not in key
            if nameable and argument_kind(key) != "secret" and redactor.text(key) == key:
                yield key, child
