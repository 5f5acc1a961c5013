"""Finds the calls of an MCP server that its client has reported already.

A server with its own token is in another trust domain, so its span is not merged into the client's
call. Its call is hidden instead, unless it shows something new, such as a higher tier.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.conventions.sources import Source
from tierwatch.vocabulary import Outcome
from tierwatch_collector.calls.duplicates.matching import no_riskier, same_tool
from tierwatch_collector.calls.forest import follow, nearest
from tierwatch_collector.calls.groups import group_numbers
from tierwatch_collector.common.columns import (
    Columns,
    Mask,
    Rows,
    among,
    joined,
    records,
    row_of,
    where,
)

_SERVER_KIND = 2


class _Report(NamedTuple):
    tool_name: str
    arguments_digest: str
    risk_tier: str
    basis: str
    outcome: str
    layer: str  # The column that holds a `Source`.
    span_kind: int


def repeated_by_servers(spans: Columns, domain: pa.Array, head: Rows, present: Mask) -> Mask:
    """Marks the head of each server call that adds nothing to its client's call."""
    found = np.zeros_like(present)
    if len(domain.unique()) < 2:
        return found
    keys = where(present, joined(spans["trace_id"], spans["span_id"]), None)
    parent = row_of(joined(spans["trace_id"], spans["parent_span_id"]), keys)
    is_tool = among(spans["kind"], ["tool"]) & present
    caller = follow(nearest(parent, is_tool), parent)
    code = group_numbers(domain)
    is_head = is_tool & (head == np.arange(len(head)))
    served = np.flatnonzero(is_head & (caller >= 0) & (code != code[caller]))

    rows = np.flatnonzero(is_tool & np.isin(head, [served, head[caller[served]]]))
    reports = defaultdict(list)
    for call, report in zip(head[rows], records(_Report, spans, rows), strict=True):
        reports[call].append(report)
    answered = set[int]()
    for call in served:
        client = head[caller[call]]
        # One request is served once, and two calls must not hide each other.
        fresh = client not in answered and call not in answered and not found[client]
        if fresh and _adds_nothing(reports[call], reports[client]):
            found[call] = True
            answered.add(client)
    return found


def _adds_nothing(server: list[_Report], client: list[_Report]) -> bool:
    digests = {"", *(report.arguments_digest for report in client)}
    tier = max(report.risk_tier for report in client)
    return (
        any(
            report.layer == Source.MCP_SERVER or report.span_kind == _SERVER_KIND
            for report in server
        )
        and all(report.outcome != Outcome.BLOCKED for report in (*server, *client))
        and all(
            same_tool(report.tool_name, client[0].tool_name)
            and report.arguments_digest in digests
            and no_riskier(report.risk_tier, report.basis, than=tier)
            for report in server
        )
    )
