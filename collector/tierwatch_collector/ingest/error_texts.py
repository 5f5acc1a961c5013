"""Masks the secrets that an error, or any other text of a span, repeats from its call's arguments.

In `login failed for hunter2`, only the argument `{"password": "hunter2"}` shows the secret. An
exception also rises through the spans around the call, and each of them records its text.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions.arguments import parse_arguments
from tierwatch.redaction import MASK
from tierwatch.vocabulary import Outcome
from tierwatch_collector.common.columns import Columns, among, filled, mask, replace
from tierwatch_collector.ingest.redaction import ColumnRedactor

# An enclosing span's error comes from the last calls that failed inside it.
_CALLS_FOR_ENCLOSING_SPANS = 3


def error_redactors(
    spans: Columns, true_arguments: pa.Array, redaction: ColumnRedactor
) -> dict[int, Callable[[str], str]]:
    """Returns a function for each row whose error may repeat a redacted argument."""
    failed = filled(spans["error"]) | (np.asarray(spans["status_code"]) == 2)
    failed |= among(spans["outcome"], [Outcome.ERROR])
    if not failed.any():
        return {}
    altered = mask(pc.match_substring_regex(spans["arguments"], r"\[(REDACTED|omitted|shortened)"))
    own, of_trace = {}, defaultdict(list)
    # tierwatch's own sources have redacted their errors already, using the true arguments.
    for row in np.flatnonzero(failed & altered & ~filled(spans["layer"])).tolist():
        own[row] = parse_arguments(true_arguments[row].as_py())[0], spans["tool_name"][row].as_py()
        of_trace[spans["trace_id"][row].as_py()].append(own[row])

    def redact(calls: list[tuple[Any, str]], text: str) -> str:
        for arguments, tool in calls:
            text = redaction.redactor.derived(text, arguments, tool)
        return redaction.text(text)

    redactors: dict[int, Callable[[str], str]] = {}
    for row in np.flatnonzero(failed).tolist() if own else ():
        latest = of_trace[spans["trace_id"][row].as_py()][-_CALLS_FOR_ENCLOSING_SPANS:]
        if latest:
            redactors[row] = partial(redact, [own[row]] if row in own else latest)
    return redactors


def secret_redactors(
    spans: Columns, true_arguments: pa.Array, redaction: ColumnRedactor
) -> dict[int, Callable[[str], str]]:
    """Returns a function for each stock span whose arguments held a secret."""

    @cache
    def redactor(arguments: str, tool: str) -> Callable[[str], str]:
        return redaction.redactor.without_secrets_of(parse_arguments(arguments)[0], tool)

    chosen = mask(pc.match_substring(spans["arguments"], MASK)) & ~filled(spans["layer"])
    calls = (column.filter(chosen).to_pylist() for column in (true_arguments, spans["tool_name"]))
    return dict(zip(np.flatnonzero(chosen).tolist(), map(redactor, *calls), strict=True))


def redact_rows(
    raw: pa.Array, redacted: pa.Array, redactors: Mapping[int, Callable[[str], str]]
) -> pa.Array:
    """Returns `redacted`, but a row that has a function gets its result for the `raw` text."""
    rows = iter(sorted(redactors))
    chosen = np.isin(np.arange(len(raw)), list(redactors))
    return replace(redacted, chosen, lambda _: redactors[row := next(rows)](raw[row].as_py()))
