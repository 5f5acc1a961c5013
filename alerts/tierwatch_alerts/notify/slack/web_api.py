"""Slack's Web API, with errors that hold no token and no address."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from tierwatch.policy.alerting import SlackApp
from tierwatch_alerts.notify.notification import DeliveryError
from tierwatch_alerts.notify.transport import TIMEOUT_SECONDS, read_secret, root_cause

# The SDK logs addresses and whole answers, and a socket's address holds a ticket.
SILENT = logging.Logger("slack", logging.CRITICAL + 1)
_ADVICE = {
    "channel_not_found": "check the channel's ID, and invite the app to the channel",
    "not_in_channel": "invite the app to the channel",
    "missing_scope": "give the app every scope in the manifest, and install it again",
    "invalid_auth": "check `bot_token` and `app_token`",
    "not_allowed_token_type": "`bot_token` starts with xoxb- and `app_token` with xapp-",
}


class SlackRefusal(DeliveryError):
    def __init__(self, code: str) -> None:
        advice = f": {_ADVICE[code]}" if code in _ADVICE else ""
        super().__init__(f"Slack answered {code}{advice}")
        self.code = code


def web_client(app: SlackApp) -> WebClient:
    return WebClient(
        read_secret(app.bot_token),
        base_url=read_secret(app.url) if app.url else WebClient.BASE_URL,
        timeout=TIMEOUT_SECONDS,
        logger=SILENT,
        # The outbox retries, with a backoff.
        retry_handlers=[],
    )


@contextmanager
def calling_slack(*harmless: str) -> Iterator[None]:
    """Turns each failure into a DeliveryError, except for Slack's `harmless` error codes."""
    try:
        yield
    except SlackApiError as error:
        code = str(error.response.get("error"))
        if code not in harmless:
            is_code = re.fullmatch(r"[a-z_]{1,60}", code)
            raise SlackRefusal(code if is_code else "with an error") from None
    except (SlackClientError, HTTPException, OSError, ValueError) as error:
        raise DeliveryError(f"Slack could not be reached ({root_cause(error)})") from None
