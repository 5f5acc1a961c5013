"""Turns calls into alerts and notifications, and months into reviews.

A call becomes a page in four steps:

1. `engine/rule_groups.py` sees that calls have changed, and evaluates the `rules/`.
2. `engine/store.py` opens, updates or withdraws alerts to match the rules' findings.
3. `notify/dispatcher.py` puts a delivery in the outbox for each receiver of a new alert.
4. `notify/receiver_worker.py` sends the deliveries, and retries until they are accepted.
"""
