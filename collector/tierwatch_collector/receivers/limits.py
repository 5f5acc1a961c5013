"""How much one request may hold. docs/security.md states each of these."""

# `--max-body-mib` sets the limit on a body, which also applies after decompression.
DEFAULT_BODY_MIB = 20
# `tierwatch import` sends requests of this size.
MIN_BODY_MIB = 4
# A body and its decompressed form must both fit in the memory for waiting exports.
MAX_BODY_MIB = 60
# This applies to each kind: spans, events, links, log records, scopes and resources.
MAX_RECORDS = 100_000
# This counts attributes, and the items of the lists and maps inside them.
MAX_VALUES = 1_000_000
# Every span is stored with its resource, so a small request could fill a lot of storage.
MAX_REPEATED_RESOURCE_BYTES = 256 * 2**20
MAX_OTLP_JSON_VALUES = 2_000_000
MAX_OTLP_JSON_DEPTH = 700
MAX_API_JSON_VALUES = 200_000
# The library sends arguments that are nested up to 100 levels deep.
MAX_API_JSON_DEPTH = 128

# Beyond these limits, a value is left out or capped, but its span is still stored.
MAX_DISTINCT_KEYS = 10_000
MAX_NESTING = 24
MAX_REDACTED_VALUES = 50_000
MAX_COUNT = 10**12
