"""Notifies people of alerts and pending approvals: dispatcher -> outbox -> worker -> notifier."""
