"""Turns the OTLP log events of Claude Code and Codex into spans. No other record is kept."""
