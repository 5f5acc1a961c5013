"""Every Python block is run, after those above it on its page. The quick starts run their own."""

import pkgutil
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import tierwatch
from tests.docs.pages import PAGES, QUICK_STARTS, ROOT, blocks, inline
from tierwatch.conventions import attributes
from tierwatch.evals.recording import record

pytestmark = pytest.mark.slow

WITH_PYTHON = sorted({block.page for block in blocks("python")} - set(QUICK_STARTS))


@pytest.fixture
def run_page(server, connect, agent, tmp_path, monkeypatch):
    """Gives the names that the page defined."""
    connect(server)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.yaml").write_text("{}")

    def work(_task):
        with tierwatch.call("bash", {"command": "git status"}):
            pass

    def run(page):
        with ThreadPoolExecutor(1) as pool:
            # What the pages leave to the reader's own program.
            names = {"agent": SimpleNamespace(work=work), "work": work, "item": 1, "pool": pool}
            for block in blocks(pages=[page]):
                if block.file_name:
                    (tmp_path / block.file_name).write_text(block.text)
                if block.language == "python":
                    code = block.text.replace("release-bot", agent)
                    exec(compile(code, str(block), "exec"), names)
        return names

    return run


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_the_python_runs(page, run_page):
    names = run_page(page)
    for test in (value for name, value in names.items() if name.startswith("test_")):
        with record() as tierwatch_eval:
            test(tierwatch_eval)


def test_the_readmes_example_raises_the_alert_that_it_promises(run_page, server, agent):
    run_page(ROOT / "README.md")
    assert tierwatch.flush(60)
    assert [call["risk_tier"] for call in server.calls(agent=agent)] == ["T0", "T4"]
    assert [alert["rule"] for alert in server.alerts(agent=agent)] == ["unapproved_t4"]


def exists(name):
    try:
        return name in vars(attributes).values() or bool(pkgutil.resolve_name(name))
    except (ImportError, AttributeError):
        return False


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_dotted_name_is_in_the_package_or_is_a_span_attribute(page):
    """This reaches the prose, and the branches that a run does not take."""
    code = [each.content for each in inline(page, "code_inline")]
    code += [block.text for block in blocks("python", pages=[page])]
    names = set(re.findall(r"(?<![\w./'-])tierwatch(?:\.\w+)+", " ".join(code)))
    assert sorted(name for name in names if not exists(name)) == []
