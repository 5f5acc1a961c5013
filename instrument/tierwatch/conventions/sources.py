"""Who can report a tool call."""

from enum import StrEnum


class Source(StrEnum):
    """Who wrote a tool span. The attribute `tierwatch.layer` and the column `layer` hold it."""

    # Any instrumenter other than tierwatch. Its spans do not have the attribute.
    FRAMEWORK = ""

    # These parts of tierwatch stay with a call until it ends, and report its outcome.
    LIBRARY = "library"
    PROXY = "proxy"
    HOOK = "hook"
    SANDBOX = "sandbox"
    MCP_CLIENT = "mcp-client"
    MCP_SERVER = "mcp-server"

    # The library writes this span just before a risky call, in case the process dies in the call.
    INTENT = "intent"
    # A coding agent's hook writes this span before each call.
    PRE_HOOK = "pre_hook"
    # The collector writes this span when the gate answers. No sender may claim to be the gate.
    GATE = "gate"
    # The collector makes this span from an event in a coding agent's own log, and `tierwatch
    # import` makes it from a transcript.
    HOST_LOG = "host_log"


# The scope of the copies that the library gives to the application's own tracer provider.
MIRROR_SCOPE = "tierwatch.mirror"
# The scope of a `HOST_LOG` span that was made from a tool's result, and not from a decision.
LOGGED_RESULT_SCOPE = "tool_result"
# The scope of a span that was made from a coding agent's transcript.
TRANSCRIPT_SCOPE = "transcript"
# A span that was made from one in Claude Code's own traces has that span's name as its scope.
TRACED_CALL_SCOPE, TRACED_USAGE_SCOPE = "claude_code.tool", "claude_code.llm_request"
