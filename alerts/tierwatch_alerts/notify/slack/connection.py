"""Keeps a Socket Mode connection open, so that clicks arrive although the server is not public."""

import logging
import threading
from collections import deque
from collections.abc import Mapping
from typing import Any

from slack_sdk import WebClient
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.client import BaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from tierwatch.policy.alerting import SlackApp
from tierwatch_alerts.notify.notification import DeliveryError
from tierwatch_alerts.notify.pacing import backoff
from tierwatch_alerts.notify.slack.answers import Answers, Workspace, click_in
from tierwatch_alerts.notify.slack.web_api import SILENT, calling_slack, web_client
from tierwatch_alerts.notify.transport import read_secret
from tierwatch_collector.common.clock import monotonic
from tierwatch_collector.common.loops import Loops
from tierwatch_collector.interface import PolicySource

log = logging.getLogger(__name__)


class SlackConnection:
    def __init__(self, policies: PolicySource, answers: Answers) -> None:
        self._policies = policies
        self._answers = answers
        self._socket: SocketModeClient | None = None
        # The tokens and the address of the last attempt. A change of them ends any backoff.
        self._credentials: object = None
        self._failures, self._retry_at, self._error = 0, 0.0, ""
        self._payloads: deque[tuple[Mapping[str, Any], Workspace]] = deque()
        self._has_payloads = threading.Event()

    def start(self, loops: Loops) -> None:
        loops.start("slack connection", self._keep_open, every=0.25, finish=self._close)
        loops.start("slack clicks", self._take_clicks, every=1, wake=self._has_payloads)

    def problems(self) -> list[str]:
        return [f"The buttons in Slack do not work: {self._error}."] if self._error else []

    def _keep_open(self) -> None:
        if (app := self._policies.current.policy.alerting.slack) is None:
            self._close()
            self._credentials, self._error = None, ""
            return
        try:
            self._connect_if_due(app)
        except DeliveryError as error:
            if str(error) != self._error:
                log.warning("Could not connect to Slack: %s", error)
            self._error, self._failures = str(error), self._failures + 1
            self._retry_at = monotonic() + backoff(self._failures).total_seconds()
            self._close()

    def _connect_if_due(self, app: SlackApp) -> None:
        # If a token cannot be read, the next one that can be is tried at once.
        previous, self._credentials = self._credentials, None
        web, app_token = web_client(app), read_secret(app.app_token)
        self._credentials = (web.token, web.base_url, app_token)
        is_open = self._socket is not None and self._socket.is_connected()
        if self._credentials == previous and (is_open or monotonic() < self._retry_at):
            return
        self._close()
        with calling_slack():
            self._connect(web, app_token)
        self._failures, self._error = 0, ""
        # If Slack drops each connection at once, the next attempt still waits.
        self._retry_at = monotonic() + backoff(1).total_seconds()

    def _connect(self, web: WebClient, app_token: str) -> None:
        installed = web.auth_test()
        workspace = Workspace(web, installed["team_id"], installed.get("enterprise_id"))
        # The SDK would sleep through a rate limit here, and so delay a shutdown.
        address = web.apps_connections_open(app_token=app_token)["url"]

        def receive(socket: BaseSocketModeClient, request: SocketModeRequest) -> None:
            # Slack wants this within 3 seconds, so the decision is made afterwards.
            socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))
            self._payloads.append((request.payload, workspace))
            self._has_payloads.set()

        # The SDK still moves to a new socket when Slack asks it to. After a failure `_keep_open`
        # reconnects, because only then is the cause known for the health report.
        self._socket = SocketModeClient(app_token, SILENT, web, auto_reconnect_enabled=False)
        self._socket.socket_mode_request_listeners.append(receive)
        self._socket.wss_uri = address
        self._socket.connect()
        if not self._socket.is_connected():
            raise DeliveryError("its websocket could not be opened")

    def _close(self) -> None:
        if socket := self._socket:
            self._socket = None
            socket.close()

    def _take_clicks(self) -> None:
        while self._payloads:
            payload, workspace = self._payloads.popleft()
            try:
                if click := click_in(payload):
                    self._answers.take(click, workspace)
            except DeliveryError as error:
                log.warning("Could not reply to a click in Slack: %s", error)
