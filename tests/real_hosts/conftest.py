from contextlib import ExitStack, closing

import pytest

from tests.support.real_hosts.claude_code import ClaudeCode
from tests.support.real_hosts.codex import Codex

HOSTS = {host.name: host for host in (ClaudeCode, Codex)}


@pytest.fixture
def real_host(tmp_path_factory):
    """`real_host(name, server)` sets up Claude Code or Codex, with no hook and no log yet."""
    with ExitStack() as started:
        yield lambda name, server: started.enter_context(
            closing(HOSTS[name](tmp_path_factory.mktemp(name), server))
        )
