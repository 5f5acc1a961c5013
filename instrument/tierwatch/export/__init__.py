"""Delivers spans to the collector, and tracks which ones it has acknowledged.

The usual path imports neither OpenTelemetry nor pydantic, so that the hook starts fast.
"""
