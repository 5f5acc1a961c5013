"""Turns tier decisions into a patch for the policy file.

For example, a review raises `deploy` to T4. If a rule or a catalog entry names that tool, its tier
is edited. Otherwise `{tool: deploy, tier: T4}` is added to `rules`. The result is then backtested.
"""

import difflib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tierwatch.api.backtest import Backtest
from tierwatch.api.reviews import Patch, ReviewDecision
from tierwatch.classifier.names import split_tool_name
from tierwatch.policy.document import Location, read_document
from tierwatch.policy.loader import PolicyError, load_policy, policy_files
from tierwatch.policy.model import CatalogTool, Policy, TierRule
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.review.decisions import is_in_force, own_rules, pattern_of
from tierwatch_alerts.review.yaml_edits import CannotEdit, insert_item, insert_pair, set_scalar
from tierwatch_collector.common.errors import Conflict
from tierwatch_collector.interface import (
    ActivityFilter,
    PolicySource,
    is_unconditional,
    rules_for,
    stated_for,
)

RunBacktest = Callable[[Policy, ActivityFilter], Backtest]


def make_patch(
    policies: PolicySource, backtest: RunBacktest, month: Month, decisions: Sequence[ReviewDecision]
) -> Patch:
    wanted = [each for each in decisions if each.new_tier and each.status in ("open", "overdue")]
    if not wanted:
        return Patch(diff="", notes=[], backtest=None)
    if policies.error:
        raise Conflict(f"mend the policy file first: {policies.error}")
    with TemporaryDirectory() as folder:
        draft = Draft(policies.path, Path(folder))
        notes = [note for decision in wanted if (note := draft.apply(decision))]
        diff, policy = draft.diff(context=3), draft.policy
        # Any reader of reviews can get the patch, and the lines around an edit may hold a secret.
        if policies.current.redaction.redactor.text(diff) != diff:
            diff = draft.diff(context=0)
    if policies.path is None:
        notes.append("The server has no policy file. Start it with --policy and this new one.")
    tried = backtest(policy, ActivityFilter(since=month.start, until=month.end))
    # A rule sets an exact tier. It may raise most of a tool's calls, and lower the riskiest ones.
    lowered = {each.tool_name for each in wanted if each.action == "lower"}
    notes += [
        f"This lowers {change.calls:,} calls of {change.tool_name} from {change.tier_before}."
        for change in tried.changes
        if change.tier_after < change.tier_before and change.tool_name not in lowered
    ]
    return Patch(diff=diff, notes=notes, backtest=tried)


class Draft:
    """A copy of the policy's files, which the real loader checks after each edit."""

    def __init__(self, source: Path | None, folder: Path) -> None:
        def copy_of(file: Path) -> Path:
            return folder.joinpath(*Path(os.path.normpath(file.absolute())).parts[1:])

        self._folder = folder
        self._main = copy_of(source) if source else folder / "policy.yaml"
        for file in policy_files(source) if source else ():
            copy_of(file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy_of(file))
        self._main.touch()
        self._originals = self._texts()
        self.policy = load_policy(self._main) if source else Policy()

    def apply(self, decision: ReviewDecision) -> str:
        """Makes the edit. Returns a note if a person must do or check something, or else ''."""
        before = self._texts()
        try:
            self._edit(decision, decision.new_tier or Tier.T5)
            policy = load_policy(self._main)
            if not is_in_force(decision, policy):
                raise CannotEdit("an earlier rule would still decide")
        except (CannotEdit, PolicyError, yaml.YAMLError) as error:
            for file, text in before.items():
                _write(file, text)
            why = error.problems[0].message if isinstance(error, PolicyError) else error
            return f"Edit the file by hand to {decision.wording}: {why}."
        self.policy = policy
        if decision.tool_name and self._narrower_rules(decision):
            return f"Narrower rules still come first for some calls of {decision.tool_name}."
        return ""

    def diff(self, context: int) -> str:
        lines: list[str] = []
        for file, text in self._texts().items():
            name = os.path.relpath(file, self._main.parent)
            old, new = (re.findall(r".*\n|.+", each) for each in (self._originals[file], text))
            lines += difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", n=context)
        return "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            for line in lines
        )

    def _texts(self) -> dict[Path, str]:
        files = sorted(file for file in self._folder.rglob("*") if file.is_file())
        return {file: _read(file) for file in files}

    def _edit(self, decision: ReviewDecision, tier: Tier) -> None:
        policy, comment = self.policy, f"review of {decision.month}"
        own = own_rules(decision, policy)
        general = next((rule for rule in own if not (rule.when or rule.environment)), None)
        for rule in own:
            if rule is general or (decision.action != "lower" and rule.tier < tier):
                self._retier(self._main, ("rules", policy.rules.index(rule)), rule, tier)
        if general:
            return None

        server, tool = split_tool_name(decision.tool_name)
        entries = [entry.server_id.lower() for entry in policy.catalog]
        stated = stated_for(decision.tool_name, policy)
        if server.lower() in entries and not isinstance(stated, TierRule):
            place = entries.index(server.lower())
            file, at = self._catalog_entry(place)
            if stated:
                return self._retier(file, (*at, "tools", tool), stated, tier)
            if policy.catalog[place].tools:
                return _write(
                    file, insert_pair(_read(file), (*at, "tools"), tool, {"tier": tier}, comment)
                )

        # The first matching rule wins, so the new rule goes after narrower ones and before others.
        ahead = own if decision.command else own + self._narrower_rules(decision)
        index = max((policy.rules.index(rule) + 1 for rule in ahead), default=0)
        item = {"command" if decision.command else "tool": pattern_of(decision), "tier": tier}
        return _write(self._main, insert_item(_read(self._main), "rules", index, item, comment))

    def _narrower_rules(self, decision: ReviewDecision) -> list[TierRule]:
        """The rules that keep some of the tool's calls above the decided tier."""
        rules = takewhile(
            lambda rule: not is_unconditional(rule), rules_for(decision.tool_name, self.policy)
        )
        return [rule for rule in rules if rule.tool and rule.tier > (decision.new_tier or Tier.T5)]

    def _catalog_entry(self, place: int) -> tuple[Path, Location]:
        listed = read_document(self._main).value.get("catalog")
        if listed is None:
            return self._main, ()
        if not isinstance(listed[place], str):
            return self._main, ("catalog", place)
        file = Path(os.path.normpath(self._main.parent / listed[place]))
        if file not in self._originals:
            raise CannotEdit("its catalog entry is named by an absolute path")
        return file, ()

    def _retier(self, file: Path, at: Location, item: TierRule | CatalogTool, tier: Tier) -> None:
        text = set_scalar(_read(file), (*at, "tier"), tier)
        if item.approval:
            text = set_scalar(text, (*at, "approval"), self.policy.tool_policy.tiers[tier].approval)
        _write(file, text)


def _read(file: Path) -> str:
    """Reads a file so that writing it back keeps its line endings and encoding."""
    return file.read_bytes().decode(errors="surrogateescape")


def _write(file: Path, text: str) -> None:
    file.write_bytes(text.encode(errors="surrogateescape"))
