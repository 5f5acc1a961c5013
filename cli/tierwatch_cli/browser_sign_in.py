"""Signs a command in through the person's browser, which comes back to a port on loopback."""

import time
import webbrowser
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

from tierwatch.api.client import Client
from tierwatch.api.sign_in import (
    ATTEMPT_SECONDS,
    NewSession,
    SignInAnswer,
    SignInRequest,
    StartedSignIn,
)
from tierwatch.plain_text import printable
from tierwatch_cli.errors import Failed


class _Listener(HTTPServer):
    timeout = 1
    expected_state = ""
    answer: dict[str, str] | None = None


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    # A browser may open a spare connection, and send nothing on it.
    timeout = 2

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        if query.get("state") != self.server.expected_state:
            return self.send_error(404, "This is not the sign-in that tierwatch waits for")
        self.server.answer = query
        self.send_response(200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"You can close this tab. Your terminal says whether you are signed in.")
        return None

    def log_message(self, format: str, *args: object) -> None:
        """The request's line holds the code."""


def sign_in(server: Client, *, read_only: bool, port: int, open_browser: bool) -> NewSession:
    with _Listener(("127.0.0.1", port), _Handler) as listener:
        request = SignInRequest(loopback_port=listener.server_port, read_only=read_only)
        started = server.post(StartedSignIn, "sign-in/start", request)
        listener.expected_state = started.state
        print(f"Sign in at {printable(started.url)}", flush=True)
        # A browser would hand any other kind of address to some program on this machine.
        if open_browser and urlsplit(started.url).scheme in ("http", "https"):
            webbrowser.open(started.url)
        deadline = time.monotonic() + ATTEMPT_SECONDS
        while (answer := listener.answer) is None:
            if time.monotonic() > deadline:
                raise Failed(f"nobody signed in within {ATTEMPT_SECONDS // 60} minutes")
            listener.handle_request()
    if "code" not in answer:
        said = answer.get("error_description") or answer.get("error", "nothing")
        raise Failed(f"the identity provider gave no code. It says: {printable(said)}")
    finished = SignInAnswer(attempt=started.attempt, state=started.state, code=answer["code"])
    return server.post(NewSession, "sign-in/finish", finished)
