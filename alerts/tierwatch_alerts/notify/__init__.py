"""Gets alerts and pending approvals to people: dispatcher -> outbox -> courier -> notifier."""
