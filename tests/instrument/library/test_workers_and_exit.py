"""Calls in pools, in late threads and in exit handlers run, and reach the collector unasked."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.slow

TOOL = """
import atexit, faulthandler, multiprocessing, os, sys, threading, time
from concurrent.futures import ProcessPoolExecutor
import tierwatch

def work(number):
    with tierwatch.call("get_order", {"id": number}, tool_call_id=number):
        return number
"""


@pytest.fixture
def delivered(fake, tmp_path):
    def run(main, top=""):
        script = tmp_path / "agent.py"
        body = textwrap.indent(textwrap.dedent(main), "    ")
        script.write_text(f"{TOOL}\n{top}\nif __name__ == '__main__':\n{body}")
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=90)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        # A worker that is killed as it sends leaves spans that are sent again, with the same ids.
        calls = {span.proto.span_id: span.attributes for span in fake.spans}
        return sorted(int(call["gen_ai.tool.call.id"]) for call in calls.values())

    return run


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_parent_that_makes_no_call_sends_those_of_its_pool(delivered, method):
    main = f"with multiprocessing.get_context({method!r}).Pool(2) as pool: pool.map(work, range(9))"
    assert delivered(main) == list(range(9))


@pytest.mark.parametrize("top", ["", "tierwatch.configure()"])
def test_a_pool_that_is_never_closed(delivered, top):
    main = "pool = multiprocessing.get_context('fork').Pool(1); pool.map(work, range(9))"
    assert delivered(main, top) == list(range(9))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_an_executors_worker_sends_its_own_calls(delivered, method):
    main = f"""
        with ProcessPoolExecutor(1, multiprocessing.get_context({method!r})) as pool:
            list(pool.map(work, range(9)))
        os._exit(0)
    """
    assert delivered(main, "tierwatch.configure()") == list(range(9))


def test_a_first_call_in_a_thread_that_outlives_the_main_one(delivered):
    main = "threading.Thread(target=lambda: (threading.main_thread().join(), work(1))).start()"
    assert delivered(main) == [1]


@pytest.mark.parametrize(("before", "expected"), [("", [1]), ("work(0)", [0, 1])])
def test_a_call_in_an_exit_handler(delivered, before, expected):
    assert delivered(f"atexit.register(work, 1)\n{before}") == expected


def test_a_call_at_exit_when_no_thread_can_start(delivered):
    main = """
        def refuse(_):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        atexit.register(work, 1)
        atexit.register(setattr, threading.Thread, "start", refuse)
    """
    assert delivered(main) == [1]


@pytest.mark.parametrize(
    "place",
    [
        "library/runtime.py:<module>",
        "library/settings.py:read_settings",
        "functools.py:__get__",
        "sqlglot/tokens.py:<module>",
    ],
)
def test_a_fork_during_another_threads_first_call(delivered, place):
    main = f"""
        reached, forked = threading.Event(), threading.Event()

        def pause(frame, event, _):
            code = (frame.f_back if {place!r}.startswith("functools") else frame).f_code
            is_ours = "/redaction/" in frame.f_code.co_filename or code is frame.f_code
            if is_ours and f"{{code.co_filename}}:{{code.co_name}}".endswith({place!r}):
                sys.settrace(None)
                reached.set()
                forked.wait(0.2)

        def query(number):
            command = "psql -c 'SELECT 1' --password=abc"
            with tierwatch.call("bash", {{"command": command}}, tool_call_id=number):
                pass

        thread = threading.Thread(target=lambda: (sys.settrace(pause), query(0)))
        thread.start()
        assert reached.wait(60)
        if (child := os.fork()) == 0:
            faulthandler.dump_traceback_later(15, exit=True)
            query(1)
            os._exit(not tierwatch.flush())
        forked.set()
        thread.join()
        assert os.waitpid(child, 0)[1] == 0
    """
    assert delivered(main, "import warnings; warnings.simplefilter('ignore')") == [0, 1]
