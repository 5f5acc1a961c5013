"""A network namespace that has only loopback, so that a real host cannot reach its makers."""

import socket
import subprocess
import sys
import threading
from contextlib import suppress

# Runs inside the namespace. For each port that it reads, it hands back a socket that listens there.
_HOLDER = """
import socket, subprocess
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
parent = socket.socket(fileno=0)
while port := parent.recv(5):
    with socket.create_server(("127.0.0.1", int(port))) as listener:
        socket.send_fds(parent, [port], [listener.fileno()])
"""


class Namespace:
    def __init__(self, *ports):
        """Each of `ports` leads to the same port on the test's own loopback."""
        self._channel, theirs = socket.socketpair()
        with theirs:
            command = "unshare", "--map-root-user", "--net", sys.executable, "-Ic", _HOLDER
            self._holder = subprocess.Popen(command, stdin=theirs)
        self._listeners = list(map(self._forward, ports))
        # Put this before a command to run it inside.
        target = f"--target={self._holder.pid}"
        self.enter = "nsenter", target, "--user", "--net", "--preserve-credentials"

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self._channel.close()
        self._holder.wait()

    def _forward(self, port):
        self._channel.send(str(port).encode())
        _, (descriptor,), *_ = socket.recv_fds(self._channel, 5, 1)
        listener = socket.socket(fileno=descriptor)
        _in_background(_accept, listener, port)
        return listener


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _accept(listener, port):
    with suppress(OSError):
        while True:
            _in_background(_relay, listener.accept()[0], port)


def _relay(inside, port):
    with suppress(OSError), inside, socket.create_connection(("127.0.0.1", port)) as outside:
        answering = _in_background(_copy, outside, inside)
        _copy(inside, outside)
        answering.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
