"""Turns what Claude Code and Codex report of calls and tokens into spans. Nothing else is kept."""
