"""Decides a call under a policy.

The same functions serve the library before a call, the gate, the judge of received spans and the
backtest. They are pure, and import neither pydantic nor OpenTelemetry.
"""
