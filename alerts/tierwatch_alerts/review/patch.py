"""Turns tier decisions into a patch for the policy file."""

import difflib
import os
import re
import shutil
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from tierwatch.api.reviews import Patch, ReviewDecision
from tierwatch.classifier.names import split_tool_name
from tierwatch.policy.document import Location, read_document
from tierwatch.policy.loader import PolicyError, load_policy, policy_files
from tierwatch.policy.model import CatalogTool, TierRule
from tierwatch.vocabulary import Tier
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.review.decisions import is_in_force, own_rules, pattern_of
from tierwatch_alerts.review.yaml_edits import CannotEdit, insert_item, insert_pair, set_scalar
from tierwatch_collector.common.errors import Conflict
from tierwatch_collector.control import Control
from tierwatch_collector.policy.backtest.reach import is_unconditional, rules_for, stated_for
from tierwatch_collector.policy.backtest.report import backtest
from tierwatch_collector.store.filters import ActivityFilter


def make_patch(control: Control, month: Month, decisions: Sequence[ReviewDecision]) -> Patch:
    wanted = [each for each in decisions if each.new_tier and each.status in ("open", "overdue")]
    if not wanted:
        return Patch(diff="", notes=[], backtest=None)
    if control.policies.error:
        raise Conflict(f"mend the policy file first: {control.policies.error}")
    with TemporaryDirectory() as folder:
        draft = Draft(control.policies.path, Path(folder))
        notes = [note for decision in wanted if (note := draft.apply(decision))]
        diff, policy = draft.diff(context=3), draft.policy
        # A patch is for any reader of reviews, and the lines around an edit may hold a secret.
        if control.policies.current.redaction.redactor.text(diff) != diff:
            diff = draft.diff(context=0)
    if control.policies.path is None:
        notes.append("The server has no policy file. Start it with --policy and this new one.")
    control.call_builder.wait()
    tried = backtest(
        control.database,
        control.ledger,
        control.policies,
        policy,
        ActivityFilter(since=month.start, until=month.end),
    )
    # A rule sets a tier outright, so one that raises most calls can lower the riskiest.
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
        self.policy = load_policy(self._main)

    def apply(self, decision: ReviewDecision) -> str:
        """Gives a note, if there is something that a person must see to."""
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

        # The first match wins: go behind the narrower rules, and ahead of all others.
        ahead = own if decision.command else own + self._narrower_rules(decision)
        index = max((policy.rules.index(rule) + 1 for rule in ahead), default=0)
        item = {"command" if decision.command else "tool": pattern_of(decision), "tier": tier}
        return _write(self._main, insert_item(_read(self._main), "rules", index, item, comment))

    def _narrower_rules(self, decision: ReviewDecision) -> list[TierRule]:
        """Those that keep some of the tool's calls above the decided tier."""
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
    """With its own line endings, and without loss whatever its encoding."""
    return file.read_bytes().decode(errors="surrogateescape")


def _write(file: Path, text: str) -> None:
    file.write_bytes(text.encode(errors="surrogateescape"))
