"""Signing people in with OpenID Connect, and their sessions."""
