"""The fingerprint of an MCP tool's definition."""

from collections.abc import Callable, Mapping
from typing import Any

from tierwatch.decision.jsonable import to_jsonable
from tierwatch.digests import canonical_json, digest
from tierwatch.redaction.shortening import shortened

MAX_DEFINITION_CHARS = 64 * 1024

_FIELDS = ("name", "title", "description", "inputSchema", "outputSchema")
_ANNOTATIONS = ("title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


def essentials(tool_definition: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the fields that a model reads and a client acts on.

    An SDK drops unknown fields and fills absent ones with null, so neither kind is kept. `icons`
    and `_meta` are left out too, because they can differ in every listing.
    """
    kept = _pick(tool_definition, _FIELDS)
    annotations = tool_definition.get("annotations")
    if isinstance(annotations, Mapping) and (hints := _pick(annotations, _ANNOTATIONS)):
        kept["annotations"] = hints
    return kept


def definition_digest(tool_definition: Mapping[str, Any]) -> str:
    """The digest of an entry of `tools/list`, as raw JSON or from `model_dump(by_alias=True)`."""
    return digest(essentials(tool_definition))


def redacted_definition(
    tool_definition: Mapping[str, Any], mask: Callable[[str], str]
) -> dict[str, Any]:
    """Mask secrets but keep the descriptions, which a reviewer needs to read."""

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {masked(key): masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item) for item in value]
        return mask(value).encode(errors="replace").decode() if isinstance(value, str) else value

    kept, size = masked(to_jsonable(essentials(tool_definition))), MAX_DEFINITION_CHARS
    while len(canonical_json(kept)) > MAX_DEFINITION_CHARS and size > 8:
        kept = shortened(kept, size := size // 2)
    return dict(kept)


def _pick(source: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: source[name] for name in names if source.get(name) is not None}
