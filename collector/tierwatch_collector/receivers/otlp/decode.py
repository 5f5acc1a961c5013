"""Many export requests, decoded at once into columns with a row for each span."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import ptars
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch_collector.common.columns import Mask, Rows, mask
from tierwatch_collector.common.errors import BadBody
from tierwatch_collector.receivers.otlp.wire import TraceRequest

_DECODER = ptars.HandlerPool([TraceRequest.DESCRIPTOR.file]).get_for_message(
    TraceRequest.DESCRIPTOR
)
REJECTION_REASON = (
    "a span needs a trace id of 16 bytes and a span id of 8 bytes, not all zero, "
    "and fields of OTLP's types"
)


@dataclass(frozen=True)
class Decoded:
    spans: pa.StructArray
    scopes: pa.StructArray
    resources: pa.StructArray
    # For each span, its row in `scopes`, in `resources` and in the list of requests.
    scope: Rows
    resource: Rows
    request: Rows
    # For each request, how many of its spans were left out for `REJECTION_REASON`.
    rejected: list[int]


def decode(bodies: Sequence[bytes]) -> Decoded:
    try:
        requests = _DECODER.list_to_record_batch(list(bodies))
    except ValueError as error:
        raise BadBody(f"the body is not an OTLP trace request: {error}") from error
    resource_spans, request_of = children(requests["resource_spans"])
    scope_spans, resource_of = children(resource_spans.field("scope_spans"))
    spans, scope = children(scope_spans.field("spans"))

    valid = is_id(spans.field("trace_id"), 16) & is_id(spans.field("span_id"), 8)
    rejected = np.bincount(request_of[resource_of[scope[~valid]]], minlength=len(bodies))
    if not valid.all():
        spans, scope = spans.filter(valid), scope[valid]
    return Decoded(
        spans=spans,
        scopes=scope_spans.field("scope"),
        resources=resource_spans.field("resource"),
        scope=scope,
        resource=resource_of[scope],
        request=request_of[resource_of[scope]],
        rejected=rejected.tolist(),
    )


def children(lists: pa.ListArray) -> tuple[pa.Array, Rows]:
    """The items of all lists, and the row that each came from."""
    return lists.flatten(), np.asarray(lists.value_parent_indices(), np.int64)


def is_id(ids: pa.Array, size: int) -> Mask:
    sized: Mask = np.asarray(pc.binary_length(ids)) == size
    return sized & mask(pc.not_equal(ids, pa.scalar(bytes(size), pa.binary())))
