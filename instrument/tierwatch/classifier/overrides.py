"""Applies a policy's rules, catalog and personal data to what was found about a call.

With the rule `{command: "make *", tier: T1}`, `make ship && rm -r out` stays at T3: `for_command`
lowers only the parts of `make ship`. `for_tool` then applies the rules that name no command.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tierwatch.classifier.arguments import before_cut
from tierwatch.classifier.catalog import catalog_tool
from tierwatch.classifier.effects import EFFECTS, T3, Effect
from tierwatch.classifier.findings import Findings, Part
from tierwatch.classifier.names import MAX_NAME_CHARS
from tierwatch.classifier.regex import lazy_regex
from tierwatch.policy.globs import Globs
from tierwatch.vocabulary import ApprovalMode, Basis, Tier

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy, TierRule

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_PLACEHOLDER = lazy_regex(r"\{([^{}]+)\}")
_HARMLESS = {Tier.T0: "read", Tier.T1: "check", Tier.T2: "stage"}
_VIEWING = (EFFECTS["read"], EFFECTS["query"], EFFECTS["download"])
_STRICTNESS = list(ApprovalMode)


class _UndecidableError(Exception):
    """A rule tests a value that was not recorded, or that is not a number."""


class Overrides:
    """Applies the policy to one call."""

    def __init__(
        self,
        policy: Policy,
        rules: list[tuple[int, TierRule]],
        found: Findings,
        arguments: Any,
        cut_short: bool,
    ) -> None:
        self._policy, self._rules, self._found, self._arguments = policy, rules, found, arguments
        self._cut_short = cut_short
        self._undecided_rules: list[tuple[int, TierRule]] = []

    def first_command_rule(self) -> int | None:
        return next((position for position, rule in self._rules if rule.command), None)

    def for_command(self, words: list[str], subcommand: int, parts: list[Part]) -> None:
        """Let the first rule that matches one simple command set that command's own parts."""
        top = max(parts, key=lambda part: part.tier)
        as_typed = _spellings(words[0], words[1:])
        # A rule that raises the tier ignores flags before the subcommand. Other rules do not.
        loosely = as_typed + _spellings(words[0], words[subcommand:])
        for position, rule in self._rules:
            spellings = loosely if rule.tier > top.tier else as_typed
            matches = rule.command and any(map(rule.command.match, spellings))
            if matches and self._holds(position, rule, top.target):
                self._set(parts, rule, position, f"`{words[0]}`")
                return

    def for_tool(self, name: str, server: str, tool: str) -> None:
        found = self._found
        for position, rule in self._rules:
            if not rule.command and self._holds(position, rule, found.target()):
                later = [p for p in found.parts if p.rule is None or p.rule > position]
                self._set(later, rule, position, f"`{name}`")
                break
        else:
            self._from_catalog(name, server, tool)
        for position, rule in self._undecided_rules:
            if rule.tier > max(part.tier for part in found.parts):
                why = f"cannot be tested against policy rule {position + 1}"
                found.unknown(found.target(), f"`{name}`", why)
                # Only the tier is in doubt, and not what the call does.
                found.parts[-1].tier, found.parts[-1].opaque = max(rule.tier, T3), False
        if self._policy.personal_data:
            self._guard_personal_data()

    def approval(self) -> ApprovalMode | None:
        """The strictest approval mode of any part, if a rule or the catalog set one."""
        parts, tiers = self._found.parts, self._policy.tool_policy.tiers
        if not any(part.approval for part in parts):
            return None
        needs = (part.approval or tiers[part.tier].approval for part in parts)
        return max(needs, key=_STRICTNESS.index)

    def _from_catalog(self, name: str, server: str, tool: str) -> None:
        if server and (listed := catalog_tool(self._policy, server, tool)):
            parts = [part for part in self._found.parts if part.rule is None]
            self._override(parts, listed.tier, listed.approval, f"`{name}`")

    def _set(self, parts: list[Part], rule: TierRule, position: int, subject: str) -> None:
        target = self._fill(rule.target) if rule.target else ""
        self._override(parts, rule.tier, rule.approval, subject)
        for part in parts:
            part.rule, part.target = position, target or part.target
            if target:
                part.action, part.scope = (*part.action[:2], target), ""

    def _override(
        self, parts: list[Part], tier: Tier, approval: ApprovalMode | None, subject: str
    ) -> None:
        self._found.known_tool = True
        if not parts:
            return
        target = max(parts, key=lambda part: part.tier).target
        if tier < T3:
            self._drop_guesses(parts, EFFECTS[_HARMLESS[tier]])
        effect = max(parts, key=lambda part: part.effect.tier).effect
        for part in parts:
            part.effect, part.target, part.subject = effect, target, subject
            part.tier, part.approval, part.basis = tier, approval, Basis.POLICY

    def _drop_guesses(self, parts: list[Part], instead: Effect) -> None:
        """Forget guessed operations, so that they cannot refuse a call that the policy lowered."""
        found = self._found
        wrong = [part for part in parts if part.opaque or (part.guessed and part.tier >= T3)]
        for part in wrong:
            found.operations.difference_update(part.effect.operations)
            part.effect, part.opaque = instead, False
        for part in found.parts if wrong else ():
            found.operations.update(part.effect.operations)

    def _guard_personal_data(self) -> None:
        found, match = self._found, self._policy.personal_data.match
        viewed = [(f"file:{path}", "the call") for path in found.viewed]
        viewed += [(p.target, p.subject) for p in found.parts if p.effect in _VIEWING]
        for target, subject in viewed:
            pieces = target.split(" ")
            # `customers` covers `table:customers` and `table:public.customers`.
            names = [piece.partition(":")[2] for piece in pieces]
            pieces += [f"table:{p.rpartition('.')[2]}" for p in pieces if p.startswith("table:")]
            names += [piece[6:] for piece in pieces if piece.startswith("table:")]
            if any(map(match, [target, *pieces, *names])):
                found.add("personal", target, subject)
                found.parts[-1].basis = Basis.POLICY
                return

    def _holds(self, position: int, rule: TierRule, target: str) -> bool:
        # If the value is a list, one item can raise the tier, but all must pass to lower it.
        enough = any if rule.tier >= T3 and rule.approval != ApprovalMode.AUTO else all
        undecided = False
        for key, test in rule.when.items():
            try:
                value = target if key == "target" else self._argument(key)
                values = value if isinstance(value, list) and value else [value]
                passes = enough(_passes(test, each) for each in values)
                if self._cut_short and not self._is_intact(key) and not (passes and enough is any):
                    undecided = True
                elif not passes:
                    return False
            except _UndecidableError:
                undecided = True
        if undecided:
            self._undecided_rules.append((position, rule))
        return not undecided

    def _is_intact(self, key: str) -> bool:
        whole = before_cut(self._arguments)
        return key != "target" and (key in whole or key.partition(".")[0] in whole)

    def _argument(self, key: str) -> Any:
        value = self._arguments
        if value is None:
            raise _UndecidableError
        if not isinstance(value, Mapping):
            return value
        if key in value:
            return value[key]
        for step in key.split("."):
            if isinstance(value, list) and step.isdigit():
                value = value[int(step)] if int(step) < len(value) else None
            elif isinstance(value, list):
                value = [item.get(step) for item in value if isinstance(item, Mapping)]
            else:
                value = value.get(step) if isinstance(value, Mapping) else None
        return value

    def _fill(self, template: str) -> str:
        def value(slot: re.Match[str]) -> str:
            given = None if self._arguments is None else self._argument(slot[1])
            return "?" if given is None else str(given)

        return _PLACEHOLDER.sub(value, template)


def _spellings(program: str, arguments: list[str]) -> list[str]:
    bare, rest = program.removeprefix("./"), "".join(f" {word}" for word in arguments)
    names = {program, bare, f"./{bare}", program.rpartition("/")[2]}
    # With the space, `release.sh *` also matches a bare `release.sh`.
    return [name + rest + end for name in names for end in ("", " ")]


def _passes(test: Any, value: Any) -> bool:
    if isinstance(test, Globs):
        return value is not None and test.match(_text(value))
    if isinstance(test, bool | int | float):
        return _equal(test, value)
    if test.eq is not None and not _equal(test.eq, value):
        return False
    if test.ne is not None and _equal(test.ne, value):
        return False
    return all(
        value is not None and compare(_number(value), bound)
        for name, compare in _ORDERINGS.items()
        if (bound := getattr(test, name)) is not None
    )


def _equal(expected: str | bool | int | float, value: Any) -> bool:
    if isinstance(expected, str | bool):
        return _text(expected).lower() == _text(value).lower()
    return value is not None and _number(value) == expected


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _number(value: Any) -> float:
    """Models often send a number as a string, and tools accept it."""
    try:
        number = float(value[:MAX_NAME_CHARS] if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        raise _UndecidableError from None
    if math.isnan(number):
        raise _UndecidableError
    return number
