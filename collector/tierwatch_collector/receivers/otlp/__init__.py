"""OTLP on the wire: bytes in, columns out."""
