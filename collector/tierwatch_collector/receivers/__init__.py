"""Receives OTLP requests, checks their size, and decodes them."""
