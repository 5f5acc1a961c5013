import os
import secrets
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.server import Server

# Far from UTC, so that a test notices a time that was read in the machine's own zone.
os.environ["TZ"] = "America/Denver"
time.tzset()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# `--quick` does not even import these folders: they need a browser, frameworks or many processes.
SLOW_FOLDERS = {
    Path(__file__).with_name(name)
    for name in ("adapters", "dashboard", "deploy", "real_hosts", "soak")
}
SLOW_FIXTURES = {"start_process", "guarded"}
# Servers that take long to start. The files that use one share a worker, which starts it once.
COSTLY_FIXTURES = {"site", "guarded", "_target"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow tests")


def pytest_ignore_collect(collection_path, config):
    """A file in which every test is slow is not imported either, since that can take seconds."""
    path = collection_path
    is_marked = path.match("test_*.py") and b"\npytestmark = pytest.mark.slow" in path.read_bytes()
    return (config.getoption("quick") and (path in SLOW_FOLDERS or is_marked)) or None


def is_slow(item):
    return bool(
        item.path.parent in SLOW_FOLDERS
        or item.get_closest_marker("slow")
        or SLOW_FIXTURES.intersection(item.fixturenames)
    )


def pytest_collection_modifyitems(config, items):
    """xdist hands out whole groups, in this order."""
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=list(filter(is_slow, items)))
        items[:] = [item for item in items if not is_slow(item)]
    # Slow tests go first, so that no worker is left alone with one at the end. So do those that
    # would have to stop the shared servers.
    first = {item.path for item in items if is_slow(item) or "own_store" in item.fixturenames}
    items.sort(key=lambda item: item.path not in first)
    sharing = {item.path for item in items if COSTLY_FIXTURES.intersection(item.fixturenames)}
    for item in items:
        group = item.path.parent.name if item.path in sharing else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def _scratch_environment(tmp_path_factory):
    """No test, and no process that it starts, uses the settings or folders of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("TIERWATCH_", "OTEL_")) and not name.startswith("TIERWATCH_TEST_"):
                patch.delenv(name)
        # Hundreds of processes start, and each would otherwise compile the project again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        for name in ("TIERWATCH_SPOOL_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("scratch")))
        yield


def in_process_server(folder, **options):
    # Imported late, so that tests of the library alone do not wait for the server's modules.
    from tests.support.in_process import InProcessServer

    return InProcessServer(folder, **options)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with no policy file, shared by all. Keep to your own `agent` and `run`."""
    with in_process_server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def _server_with_policy(tmp_path_factory):
    with in_process_server(tmp_path_factory.mktemp("policed"), policy="{}") as running:
        yield running


@pytest.fixture
def policed(_server_with_policy):
    """`policed(text)` gives a second shared server, with that policy in force."""

    def with_policy(text):
        _server_with_policy.set_policy(text)
        return _server_with_policy

    return with_policy


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts an `InProcessServer` of the test's own: empty, and with a clock that it may move."""
    with ExitStack() as started:
        yield lambda **options: started.enter_context(
            in_process_server(tmp_path_factory.mktemp("own"), **options)
        )


@pytest.fixture(scope="module")
def own_store():
    """For a module whose commands open a data folder's store in this process."""
    from tests.support.embedded import released

    with released():
        yield


@pytest.fixture
def start_process(tmp_path_factory):
    """Starts a real `tierwatch serve`, to kill or signal. That makes the test a slow one."""
    started = []

    def start(**options):
        started.append(Server(tmp_path_factory.mktemp("own"), **options))
        return started[-1].start()

    yield start
    for running in started:
        running.kill()


@pytest.fixture
def agent():
    return f"agent-{secrets.token_hex(4)}"


@pytest.fixture
def run():
    return f"run-{secrets.token_hex(4)}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and os.environ.get("CI")
        and not item.get_closest_marker("outside_clickhouse")
    ):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def connect(agent, tmp_path, monkeypatch):
    """`connect(server, **options)` configures the library in this process, for this test only."""
    import tierwatch
    from tierwatch.library import runtime

    def configure(server, **options):
        monkeypatch.setenv("TIERWATCH_ENDPOINT", server.url)
        tierwatch.configure(**{"agent": agent} | options)

    monkeypatch.setenv("TIERWATCH_SPOOL_DIR", str(tmp_path / "spool"))
    previous = runtime.install(None)
    yield configure
    if used := runtime.install(previous):
        used.policy_watch.stop()
    runtime.retire_exporter()
