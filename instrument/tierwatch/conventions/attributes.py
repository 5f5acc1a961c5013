"""Names of the span attributes that tierwatch writes. docs/spans.md describes them."""

RISK_TIER = "risk_tier"
APPROVAL_ID = "approval_id"
TARGET = "target"
AGENT_RUN_ID = "agent_run_id"
TOOL_NAME = "tool_name"

OPERATION = "gen_ai.operation.name"
AGENT = "gen_ai.agent.name"
GEN_AI_TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
ARGUMENTS = "gen_ai.tool.call.arguments"
RESULT = "gen_ai.tool.call.result"
MODEL = "gen_ai.request.model"
PROVIDER = "gen_ai.provider.name"
INPUT_TOKENS = "gen_ai.usage.input_tokens"  # cached tokens included
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
# How many of the cache writes are kept for an hour, which costs more.
CACHE_WRITE_1H_TOKENS = "tierwatch.usage.cache_write_1h_tokens"
# Dollars, as the model's caller worked them out.
COST = "tierwatch.usage.cost"
USER = "user.id"
ENVIRONMENT = "deployment.environment.name"
ERROR_TYPE = "error.type"

# Which part of tierwatch wrote a tool span: a value of `Source`.
SOURCE = "tierwatch.layer"
# On an intent span, the `Source` that wrote it. The collector stores this as the span's scope.
INTENT_OF = "tierwatch.intent_of"
OUTCOME = "tierwatch.outcome"
# Only on a blocked call: `deny` or `needs_approval`, and the refusal's code and reason.
DECISION = "tierwatch.decision"
REFUSAL_CODE = "tierwatch.refusal.code"
REFUSAL_REASON = "tierwatch.refusal.reason"
BASIS = "tierwatch.basis"
# The tier that the code stated. `risk_tier` is higher when the arguments show more.
DECLARED_TIER = "tierwatch.declared_tier"
# True when `risk_tier` was judged without any policy or is a guess, so the server's policy wins.
PROVISIONAL = "tierwatch.provisional"
ARGUMENTS_DIGEST = "tierwatch.arguments_digest"
# The project of a shell or file call, such as `acme/site`.
REPOSITORY = "tierwatch.repository"
# The collector cannot compute these three from redacted values, so the library sends them.
EFFECT_DIGESTS = "tierwatch.effect_digests"
TARGET_DIGEST = "tierwatch.target_digest"
AMOUNTS = "tierwatch.amounts"
REQUEST_ID = "tierwatch.request_id"
# A JSON object of digests for the values that sequences carry.
CARRIED = "tierwatch.carried"
# A JSON object with `reads` and `writes`, sent when symbolic links lead elsewhere.
REAL_PATHS = "tierwatch.real_paths"
# A JSON list of the scripts and recipes that the call would run, with their commands redacted.
SCRIPTS = "tierwatch.scripts"
ATTESTED = "tierwatch.attested"
DEFINITION_DIGEST = "tierwatch.definition_digest"
ANNOTATIONS = "tierwatch.annotations"
WORKSPACE = "tierwatch.workspace"

# `started` on the span that announces a run, then `ok` or `error` on the run's own span.
RUN_STATE = "tierwatch.run.state"
# A JSON list of the files that a run named as its evidence and that were absent or empty.
RUN_MISSING_EVIDENCE = "tierwatch.run.missing_evidence"
# Present when the run named evidence at all: a JSON object of path and digest for what was found.
RUN_EVIDENCE = "tierwatch.run.evidence"
# How many spans the sender had to drop since its last report of dropped spans.
DROPPED_SPANS = "tierwatch.dropped_spans"
