"""How much one request may hold. docs/security.md states each of these."""

# After decompression too.
MAX_BODY_BYTES = 20 * 2**20
# Of each kind: spans, events, links, log records, scopes and resources.
MAX_RECORDS = 100_000
# Attributes, and the items of the lists and maps inside them.
MAX_VALUES = 1_000_000
# Every span is stored with its resource, so a small request could stand for a great deal.
MAX_REPEATED_RESOURCE_BYTES = 256 * 2**20
MAX_OTLP_JSON_VALUES = 2_000_000
MAX_OTLP_JSON_DEPTH = 700
MAX_API_JSON_VALUES = 200_000
# The library sends arguments 100 deep.
MAX_API_JSON_DEPTH = 128

# Past these, only a value is lost, and never a span.
MAX_DISTINCT_KEYS = 10_000
MAX_NESTING = 24
MAX_REDACTED_VALUES = 50_000
MAX_COUNT = 10**12
