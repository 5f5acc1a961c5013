"""What to do about each rule's alerts. They ship in the package, and the server shows them."""

from importlib.resources import files
from string import Template

from markdown_it import MarkdownIt

from tierwatch.policy.alerting import BUILT_IN_RULES

OWN_RULES = "own_rules"


def runbook_name(rule: str) -> str:
    """The rules that users write in the policy share one runbook."""
    return rule if rule in BUILT_IN_RULES else OWN_RULES


def runbook_markdown(rule: str) -> str:
    return f"{_read(f'{runbook_name(rule)}.md')}\n{_read('closing.md')}"


def runbook_page(rule: str) -> str:
    content = (
        MarkdownIt("commonmark", {"html": False}).enable("table").render(runbook_markdown(rule))
    )
    return Template(_read("page.html")).substitute(rule=runbook_name(rule), content=content)


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text("utf-8")
