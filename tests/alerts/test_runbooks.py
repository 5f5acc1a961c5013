from pathlib import Path

import pytest

from tierwatch.api.transport import ApiError
from tierwatch.policy.alerting import BUILT_IN_RULES
from tierwatch_alerts import rules
from tierwatch_alerts.rules import RULES


@pytest.mark.parametrize("rule", BUILT_IN_RULES)
def test_the_server_shows_each_rules_runbook(server, rule):
    page = server.client().request("GET", f"/runbooks/{rule}").decode()
    assert f"<h1>{rule}: " in page and "Closing the alert" in page
    assert server.get(f"/api/v1/runbooks/{rule}")["markdown"].startswith(f"# {rule}: ")


def test_every_rule_can_be_routed_and_has_a_runbook():
    assert {rule.id for rule in RULES} == {*BUILT_IN_RULES, "own_rules"}
    folder = Path(rules.__file__).parent
    files = {file.stem for file in folder.glob("*.py") if "\nRULE = " in file.read_text()}
    assert files == {*BUILT_IN_RULES, "own"}


def test_no_other_file_is_served(server):
    with pytest.raises(ApiError, match="404"):
        server.client().request("GET", "/runbooks/closing")
    assert server.get("/api/v1/runbooks/closing")["rule"] == "own_rules"
