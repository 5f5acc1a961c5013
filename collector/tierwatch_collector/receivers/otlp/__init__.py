"""Decodes OTLP requests into Arrow columns."""
