"""What makes each instrumentation record a tool's arguments."""

_GENAI = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY."
# Each key is a part of the spans' instrumentation scope. The first match wins.
_ADVICE = {
    "openinference": "Unset OPENINFERENCE_HIDE_INPUTS, and `hide_inputs` in its TraceConfig.",
    "claude-code": "Set OTEL_LOG_TOOL_DETAILS=1, or run `tierwatch hook install claude-code`.",
    "codex": "Run `tierwatch hook install codex`.",
    "pydantic": "Pass include_content=True to Pydantic AI's InstrumentationSettings.",
    "langsmith": "Unset LANGSMITH_HIDE_INPUTS.",
    "strands": "They are in span events: keep whatever forwards the spans from dropping those.",
    "mcp": "The MCP SDK never records them. Put `tierwatch mcp-proxy` before the server.",
    "genai": _GENAI,
    "traceloop": "Set TRACELOOP_TRACE_CONTENT=true.",
    "opentelemetry.instrumentation": f"{_GENAI} For OpenLLMetry, TRACELOOP_TRACE_CONTENT=true.",
    "tierwatch": "Pass the arguments to tierwatch.call(tool, arguments).",
}
_VERCEL_SCOPES = ("ai", "gen_ai")


def capture_advice(scope: str) -> str:
    if scope in _VERCEL_SCOPES:
        return "Set recordInputs: true in the Vercel AI SDK's telemetry settings."
    known = (advice for part, advice in _ADVICE.items() if part in scope.lower())
    return next(known, "Put them, as JSON, in the span attribute gen_ai.tool.call.arguments.")
