"""Drafts policy from recorded traffic."""
