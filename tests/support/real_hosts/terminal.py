"""A real host in a terminal, with a test at its keyboard."""

import time

from tests.support.real_hosts.host import TIMEOUT


class Terminal:
    """Use it in a `with` block, which ends the host."""

    def __init__(self, host, *arguments):
        self._host = host
        self._tmux("new", "-d", "-x200", "-y150", host.program, *arguments)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")

    @property
    def screen(self):
        """The words on the screen, with no line breaks and no borders."""
        shown = self._tmux("capture-pane", "-p").stdout
        return " ".join(word for word in shown.split() if word.strip("│─╌"))

    def wait_for(self, *texts, seconds=TIMEOUT):
        """Returns the screen once it shows any of the texts."""
        deadline = time.monotonic() + seconds
        while not any(map((screen := self.screen).__contains__, texts)):
            assert time.monotonic() < deadline, screen
            time.sleep(0.3)
        return screen

    def press(self, key):
        # Both hosts ignore a key that comes just after a prompt opens, or take it for pasted text.
        time.sleep(1)
        self._tmux("send-keys", key)

    def say(self, text):
        self._tmux("send-keys", "-l", text)
        self.wait_for(text)
        self.press("Enter")

    def _tmux(self, *arguments):
        # A socket's path has a short limit, so it is given relative to the project.
        return self._host.inside("tmux", "-S", "../tmux", *arguments)
