"""The steps that every tool call goes through: assess it, decide it, and describe it in a span.

The library, the adapters, the MCP proxy and the hooks share these steps. The steps import neither
OpenTelemetry nor pydantic.
"""
