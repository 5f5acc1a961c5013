import subprocess
from datetime import UTC, date, datetime

import pytest

from tierwatch.api.reviews import ReviewDecision
from tierwatch.classifier import Classifier
from tierwatch.policy.loader import load_policy
from tierwatch_alerts.review.patch import Draft
from tierwatch_cli.demo import POLICY_FILE

COMMENTED = """\
# Ours.
catalog:
  - server_id: tracker  # the help desk
    tools:
      # Reads.
      find: {tier: T0}
      set_priority:
        tier: "T3"  # agreed in March
        approval: per_run
  # More to come.
rules:
  - {tool: issue_credit, when: {amount: {gt: 100}}, tier: T4}  # finance asked
  - tool: issue_credit
    tier: T2
  - {tool: "drop_*", tier: T3}
# The end."""
SHAPES = {
    "commented": COMMENTED,
    "windows": "\ufeff" + COMMENTED.replace("\n", "\r\n"),
    "no file": "",
    "empty mapping": "{}",
    "heading only": "rules:\n  # - {tool: x, tier: T1}\ntimezone: UTC\n",
    "null": "rules: ~  # none yet\ntimezone: UTC\n",
    "unindented": "rules:\n- {tool: other, tier: T1}\n",
    "empty list": "rules: []\n",
    "json": '{"catalog": [{"server_id": "tracker", "tools": {"find": {"tier": "T0"}}}]}',
    "demo": POLICY_FILE.read_text(),
}


def decision(action, tool_name="", tier=None, command=""):
    given = {"action": action, "tool_name": tool_name, "tier": tier, "command": command}
    record = {"id": "d", "month": "2026-03", "decided_by": "kim", "decided_at": datetime.now(UTC)}
    return ReviewDecision(**given, **record, owner="o", reason="r", due=date(2026, 4, 1))


@pytest.fixture
def patched(tmp_path):
    """Applies the patch with git, and gives the file's text, its classifier and the notes."""
    folder = tmp_path / "etc"
    folder.mkdir()

    def apply(text, *decisions, **others):
        for name, content in {"policy": text, **others}.items():
            (folder / f"{name}.yaml").write_bytes(content.encode())
        (tmp_path / "draft").mkdir(exist_ok=True)
        draft = Draft(folder / "policy.yaml" if text else None, tmp_path / "draft")
        notes = [note for each in decisions if (note := draft.apply(each))]
        if diff := draft.diff(3):
            subprocess.run(["git", "apply"], input=diff.encode(), cwd=folder, check=True)
        classifier = Classifier(load_policy(folder / "policy.yaml"))
        text = (folder / "policy.yaml").read_bytes().decode()
        return text, lambda *call: classifier.classify(*call).risk_tier, notes

    return apply


@pytest.mark.parametrize("original", SHAPES.values(), ids=SHAPES)
def test_each_decision_takes_effect_and_every_comment_stays(patched, original):
    odd = 'odd: "name" [#1]'
    text, tier, notes = patched(
        original,
        decision("raise", "mcp.tracker.set_priority", "T4"),
        decision("forbid", "issue_credit"),
        decision("lower", "mcp.tracker.brand_new", "T1"),
        decision("raise", "drop_table", "T4"),
        decision("forbid", odd),
        decision("forbid", command="npm publish*"),
    )
    assert notes == []
    assert tier("mcp.tracker.set_priority", {}) == tier("drop_table", {}) == "T4"
    assert tier("mcp.tracker.brand_new", {}) == "T1"
    assert tier("issue_credit", {"amount": 5}) == tier("issue_credit", {"amount": 500}) == "T5"
    assert tier(odd, {}) == tier("bash", {"command": "npm publish"}) == "T5"
    assert all(line.partition("#")[2] in text for line in original.splitlines())
    assert "\r" not in original or text.count("\r\n") == text.count("\n")


def test_a_tier_is_changed_in_place_with_its_approval(patched):
    text, _, _ = patched(COMMENTED, decision("raise", "mcp.tracker.set_priority", "T4"))
    assert text == COMMENTED.replace('"T3"', '"T4"').replace("per_run", "per_call")


def test_lowering_leaves_a_stricter_narrow_rule_and_says_so(patched):
    _, tier, notes = patched(COMMENTED, decision("lower", "issue_credit", "T1"))
    assert [tier("issue_credit", {"amount": n}) for n in (5, 500)] == ["T1", "T4"]
    assert "Narrower rules" in notes[0]


def test_a_catalog_entry_is_patched_in_its_own_file(patched):
    main, entry = "catalog: [tracker.yaml]\n", "server_id: tracker\ntools:\n  find: {tier: T0}\n"
    text, tier, _ = patched(main, decision("forbid", "mcp.tracker.find"), tracker=entry)
    assert (text, tier("mcp.tracker.find", {})) == (main, "T5")


def test_an_edit_that_would_break_the_file_is_left_to_a_person(patched):
    lone = "server_id: tracker\ntools:\n  find: {tier: T0}\n"
    text, _, notes = patched(lone, decision("forbid", "refund"))
    assert text == lone
    assert notes[0].startswith("Edit the file by hand to forbid refund")
