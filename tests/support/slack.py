"""A stand-in for Slack on loopback: its Web API and its Socket Mode websocket.

It follows https://docs.slack.dev, and refuses a wrong token or a message past Slack's limits.
"""

import json
import secrets
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlsplit

from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.models.views import View
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.server import eventually

TEAM, CHANNEL, OTHER_CHANNEL = "T0000001", "C0000001", "C0000002"


class SlackError(Exception):
    pass


def elements(tree, kind=None):
    """Every object inside a message or a view, or only those of one type."""
    if isinstance(tree, dict) and "type" in tree and kind in (None, tree["type"]):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if type(tree) is list else ():
        yield from elements(child, kind)


def words(message):
    return "".join(each["text"] for each in elements(message["blocks"], "text"))


def buttons(message):
    return {each["text"]["text"]: each for each in elements(message["blocks"], "button")}


class Slack:
    """Set `is_down` to make the Web API answer 503."""

    def __init__(self):
        self.bot_token, self.app_token = (f"{k}-{secrets.token_hex(8)}" for k in ("xoxb", "xapp"))
        self.is_down = False
        self.users, self.channels = {}, {CHANNEL, OTHER_CHANNEL}
        self.messages, self.private_replies, self.views, self.acknowledged = [], [], [], set()
        self.sockets = []
        self._tickets, self._triggers, self._numbers = set(), set(), count(1)
        slack = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                address = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                is_json = "json" in self.headers.get("Content-Type", "") and body
                fields = json.loads(body) if is_json else dict(parse_qsl(body or address.query))
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                answer = b"<html>Down</html>"
                if not (is_down := slack.is_down):
                    method = address.path.removeprefix("/api/")
                    answer = json.dumps(slack._call(method, token, fields)).encode()
                self.send_response(503 if is_down else 200)
                self.send_header("Content-Type", "text/html" if is_down else "application/json")
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._web = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._websocket = serve(self._serve_socket, "127.0.0.1", 0, close_timeout=0.1)
        self.url = f"http://127.0.0.1:{self._web.server_port}/api/"
        threading.Thread(target=self._web.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=self._websocket.serve_forever, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.drop_sockets()
        self._websocket.shutdown()
        self._web.shutdown()
        self._web.server_close()

    def member(self, email, **fields):
        member = f"U{next(self._numbers):07}"
        user = {"id": member, "team_id": TEAM, "deleted": False, "is_email_confirmed": True}
        self.users[member] = user | {"profile": {"email": email}} | fields
        return member

    def about(self, text):
        return [message for message in self.messages if text in json.dumps(message)]

    def wait_for(self, text, count=1):
        eventually(lambda: len(self.about(text)) >= count)
        return self.about(text)[count - 1]

    def click(self, member, message, button):
        self._triggers.add(trigger := secrets.token_hex(8))
        place = {"type": "message", "channel_id": message["channel"], "message_ts": message["ts"]}
        action = {"block_id": "generated", "action_ts": "1.0"} | button
        self._interact(
            member, type="block_actions", container=place, trigger_id=trigger, actions=[action]
        )

    def submit(self, member, view, **typed):
        inputs = {b["block_id"]: b["element"] for b in view["blocks"] if b["type"] == "input"}
        assert typed.keys() <= inputs.keys()
        values = {
            name: {field["action_id"]: {"type": field["type"], "value": typed.get(name)}}
            for name, field in inputs.items()
        }
        self._interact(member, type="view_submission", view=view | {"state": {"values": values}})

    def ask_to_reconnect(self):
        """Slack does this every few hours."""
        old = self.sockets[-1]
        old.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
        eventually(lambda: self.sockets and old not in self.sockets)

    def drop_sockets(self):
        for socket in list(self.sockets):
            socket.close(1001)
        eventually(lambda: not self.sockets)

    def _interact(self, member, **payload):
        envelope_id, team_id = secrets.token_hex(8), self.users[member]["team_id"]
        payload |= {"user": {"id": member, "team_id": team_id}, "team": {"id": TEAM}}
        envelope = {"type": "interactive", "envelope_id": envelope_id, "payload": payload}
        eventually(lambda: self.sockets)[-1].send(json.dumps(envelope))
        eventually(lambda: envelope_id in self.acknowledged)

    def _serve_socket(self, socket):
        self._tickets.remove(dict(parse_qsl(urlsplit(socket.request.path).query))["ticket"])
        socket.send(json.dumps({"type": "hello", "num_connections": len(self.sockets) + 1}))
        self.sockets.append(socket)
        with suppress(ConnectionClosed):
            for text in socket:
                self.acknowledged.add(json.loads(text)["envelope_id"])
        self.sockets.remove(socket)

    def _call(self, method, token, fields):
        try:
            if token != (self.app_token if method == "apps.connections.open" else self.bot_token):
                raise SlackError("invalid_auth")
            _check_blocks(fields.get("blocks", []))
            return {"ok": True} | self._answer(method, fields)
        except SlackError as error:
            return {"ok": False, "error": str(error)}

    def _answer(self, method, fields):
        match method:
            case "auth.test":
                return {"team_id": TEAM, "user_id": "U0000BOT"}
            case "apps.connections.open":
                self._tickets.add(ticket := secrets.token_hex(8))
                port = self._websocket.socket.getsockname()[1]
                return {"url": f"ws://127.0.0.1:{port}/link/?ticket={ticket}"}
            case "users.info":
                return {"user": self.users[fields["user"]]}
            case "users.lookupByEmail":
                users = (u for u in self.users.values() if u["profile"]["email"] == fields["email"])
                return {"user": _first(users, "users_not_found")}
            case "chat.postMessage":
                known = (c for c in (*self.channels, *self.users) if c == fields["channel"])
                place = {"channel": _first(known, "channel_not_found")}
                place["ts"] = f"1700000000.{next(self._numbers):06}"
                self.messages.append(fields | place)
                return place
            case "chat.update":
                place = (fields["channel"], fields["ts"])
                same = (m for m in self.messages if (m["channel"], m["ts"]) == place)
                _first(same, "message_not_found").update(fields)
            case "chat.postEphemeral":
                self.private_replies.append(fields)
            case "views.open":
                if fields["trigger_id"] not in self._triggers:
                    raise SlackError("invalid_trigger_id")
                self._triggers.remove(fields["trigger_id"])
                View(**fields["view"]).validate_json()
                _check_blocks(fields["view"]["blocks"])
                self.views.append(fields["view"])
            case _:
                raise SlackError("unknown_method")
        return {}


def _first(items, error):
    if (item := next(items, None)) is None:
        raise SlackError(error)
    return item


def _check_blocks(blocks):
    """The SDK's own models know most of the limits."""
    try:
        for block in blocks:
            Block.parse(block).to_dict()
    except SlackObjectFormationError:
        raise SlackError("invalid_blocks") from None
    actions = [each["action_id"] for each in elements(blocks, "button")]
    if len(set(actions)) < len(actions):
        raise SlackError("invalid_blocks")
    if len(blocks) > 50 or any(each.get("text") == "" for each in elements(blocks)):
        raise SlackError("invalid_blocks")
