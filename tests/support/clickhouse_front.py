"""ClickHouse's HTTP interface over chDB, with a real server's limits on the size of a request.

python -m tests.support.clickhouse_front FOLDER PORT

For tests only: it runs any SQL for whoever knows the password below.
"""

import base64
import email.policy
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

from clickhouse_connect.driver.binding import format_str

from tests.support.server import eventually, free_ports
from tierwatch.api.transport import Transport

USER, PASSWORD = "audit", "/".join(["made-up", "pass@word"])
_MAX_FIELD_BYTES, _MAX_FIELDS = 128 * 1024, 1000
_NOT_SETTINGS = {"query", "query_id", "database", "wait_end_of_query", "client_protocol_version"}
_INSERT = re.compile(rb"(INSERT INTO \S+(?: \([^)]*\))?) FORMAT (\w+)\n")


class Front:
    """The front in a process of its own, which a test can kill."""

    def __init__(self, folder, timezone="UTC"):
        (self.port,) = free_ports(1)
        self.url = f"http://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}"
        self._command = [sys.executable, "-m", __name__, str(folder), str(self.port)]
        self._environment = os.environ | {"TZ": timezone}

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._environment)
        eventually(self._listens, 90)
        return self

    def _listens(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def delay_next_spans(self):
        """The next insert into `spans` times out for its sender, and waits for `commit_delayed`."""
        Transport(f"http://127.0.0.1:{self.port}").request("POST", "/delay")

    def commit_delayed(self):
        Transport(f"http://127.0.0.1:{self.port}", timeout=60).request("POST", "/commit")


class _Engine:
    def __init__(self, folder):
        import chdb

        self._connect = lambda: chdb.connect(folder)
        self._anchor = self._connect()
        # A request's database and settings are its own, so each mix of them has its sessions.
        self._idle = defaultdict(list)
        self.delaying, self.delayed = False, None

    def run(self, body, fields):
        parameters = {k[6:]: v for k, v in fields.items() if k.startswith("param_")}
        setup = [f"USE `{fields.get('database', 'default')}`"] + [
            f"SET {name} = {format_str(value)}"
            for name, value in fields.items()
            if name not in _NOT_SETTINGS and not name.startswith("param_")
        ]
        idle = self._idle[tuple(setup)]
        try:
            session = idle.pop()
        except IndexError:
            session = self._connect()
            for statement in setup:
                session.query(statement)
        try:
            if not (insert := _INSERT.match(body)):
                return session.query(body.decode(), "TabSeparated", params=parameters).bytes()
            with tempfile.NamedTemporaryFile(buffering=0) as rows:
                rows.write(body[insert.end() :])
                into, form = insert[1].decode(), insert[2].decode()
                session.query(f"{into} FROM INFILE '{rows.name}' FORMAT {form}")
            return b""
        finally:
            idle.append(session)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        status, content = self._answer(self.rfile.read(int(self.headers["Content-Length"])))
        with suppress(ConnectionError):
            self.send_response(status)
            if code := status != 200 and re.match(rb"Code: (\d+)", content):
                self.send_header("X-ClickHouse-Exception-Code", code[1].decode())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def _answer(self, body):
        engine = self.server.engine
        if self.path == "/delay":
            engine.delaying = True
            return 200, b""
        if self.path == "/commit":
            return 200, engine.run(*engine.delayed)
        expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != expected:
            return 403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"

        fields = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        if self.headers.get_content_type() == "multipart/form-data":
            fields, body = fields | _form(self.headers["Content-Type"], body), b""
        longest = max((len(value.encode()) for value in fields.values()), default=0)
        if longest > _MAX_FIELD_BYTES or len(fields) > _MAX_FIELDS:
            return 500, b"HTML Form Exception: Field value too long, or too many fields"
        if "query" in fields:
            body = fields["query"].encode() + b"\n" + body
        if engine.delaying and re.match(rb"INSERT INTO \S*spans\b", body):
            engine.delaying, engine.delayed = False, (body, fields)
            return 504, b"Gateway Timeout"
        try:
            return 200, engine.run(body, fields)
        except Exception as error:
            return 500, str(error).encode()

    def log_message(self, *_):
        pass


def _form(content_type, body):
    message = email.message_from_bytes(
        f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=email.policy.HTTP
    )
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True).decode()
        for part in message.iter_parts()
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder, port):
        self.engine = _Engine(folder)
        super().__init__(("127.0.0.1", int(port)), _Handler)

    def handle_error(self, request, client_address):
        # Tests kill their clients.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    _Server(*sys.argv[1:]).serve_forever()
