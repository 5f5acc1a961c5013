"""An MCP server with a token of its own reports calls that its clients have reported already."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.vocabulary import Basis, Outcome
from tierwatch_collector.calls.forest import follow, nearest
from tierwatch_collector.calls.tool_names import same_tool
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, joined, row_of, where

_SERVER_KIND = 2


class _Report(NamedTuple):
    tool_name: str
    arguments_digest: str
    risk_tier: str
    basis: str
    outcome: str
    layer: str
    span_kind: int


def echoes(spans: Columns, circle: pa.Array, head: Rows, present: Mask) -> Mask:
    """The heads of calls that only repeat a client's in another circle, which stays as it is."""
    found = np.zeros_like(present)
    if len(circle.unique()) < 2:
        return found
    keys = where(present, joined(spans["trace_id"], spans["span_id"]), None)
    parent = row_of(joined(spans["trace_id"], spans["parent_span_id"]), keys)
    is_tool = among(spans["kind"], ["tool"]) & present
    caller = follow(nearest(parent, is_tool), parent)
    code = np.asarray(circle.dictionary_encode().indices)
    is_head = is_tool & (head == np.arange(len(head)))
    served = np.flatnonzero(is_head & (caller >= 0) & (code != code[caller]))

    rows = np.flatnonzero(is_tool & np.isin(head, [served, head[caller[served]]]))
    reports = defaultdict(list)
    columns = (spans[name].take(rows).to_pylist() for name in _Report._fields)
    for call, report in zip(head[rows], map(_Report, *columns), strict=True):
        reports[call].append(report)
    answered = set[int]()
    for call in served:
        client = head[caller[call]]
        # One request is served once, and two calls cannot each stand for the other.
        fresh = client not in answered and call not in answered and not found[client]
        if fresh and _adds_nothing(reports[call], reports[client]):
            found[call] = True
            answered.add(client)
    return found


def _adds_nothing(server: list[_Report], client: list[_Report]) -> bool:
    digests = {"", *(report.arguments_digest for report in client)}
    tier = max(report.risk_tier for report in client)
    return (
        any(report.layer == "mcp-server" or report.span_kind == _SERVER_KIND for report in server)
        and all(report.outcome != Outcome.BLOCKED for report in (*server, *client))
        and all(
            same_tool(report.tool_name, client[0].tool_name)
            and report.arguments_digest in digests
            and (report.risk_tier <= tier or Basis(report.basis).unclassified)
            for report in server
        )
    )
