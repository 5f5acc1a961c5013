"""What every layer does with a tool call: assess it, decide it, and describe it in a span.

The library, the adapters, the MCP proxy and the hooks share these steps. They import neither
OpenTelemetry nor pydantic.
"""
