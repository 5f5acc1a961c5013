"""A Slack app: `notifier` posts messages, and `connection` and `answers` take people's clicks."""
