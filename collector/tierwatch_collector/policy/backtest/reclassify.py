"""Classifies stored calls again under another policy, and each distinct call only once.

For example, a new rule makes `git push` T4. Only shell calls can be affected, so other tools are
skipped. 5,000 stored calls of `git push origin main` form one group, and one of them is classified.
If redaction removed text that the rule tests, the group counts as not judged.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError

from tierwatch.conventions.arguments import parse_json
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import policy_for
from tierwatch.trail.format import POLICY_CHANGED
from tierwatch_collector.audit.ledger import Ledger
from tierwatch_collector.ingest.classification import ClassifiedCall, ReportedCall
from tierwatch_collector.ingest.compiled_policy import CompiledPolicy
from tierwatch_collector.ingest.policy_source import PolicySource
from tierwatch_collector.policy.backtest import reach
from tierwatch_collector.store.database import Database
from tierwatch_collector.store.runs import chunks
from tierwatch_collector.store.samples import AT_TIMES, at_times

# Our own library's tier came from the policy of that time, so it is not treated as a claim.
_CLAIM = "if(layer = '' OR basis = 'claimed', claimed_tier, '')"
# Calls form one group if they have the same arguments and the same values in these columns.
_ALIKE = "policy_version, agent, environment, tool_name, risk_tier, claim"
_JUDGED_ALIKE = f"{_ALIKE}, approval_mode, approval_verdict, approved, attested, denied"


class ReclassifiedGroup(NamedTuple):
    # The stored columns that some calls share, and their number as `calls`.
    stored: dict[str, Any]
    classified: ClassifiedCall


@dataclass
class Reclassified:
    calls: int = 0
    not_judged: int = 0
    # This leaves out the calls that the new policy cannot affect.
    judged: list[ReclassifiedGroup] = field(default_factory=list)


def recorded_policies(ledger: Ledger, policies: PolicySource) -> dict[str, Policy]:
    """Every policy that was in force, by version, except any that this release cannot read."""
    in_force = policies.current
    recorded = {}
    for entry in ledger.entries(POLICY_CHANGED):
        try:
            recorded[entry.subject] = Policy.model_validate(entry.body)
        except ValidationError:
            continue
    return recorded | {in_force.version: in_force.policy}


class Reclassifier:
    def __init__(
        self, database: Database, earlier: Mapping[str, Policy], policy: Policy, *, tiers_only: bool
    ) -> None:
        self._database = database
        self._new = CompiledPolicy(policy)
        self._earlier = {**earlier, self._new.version: policy}
        self._compiled: dict[str, CompiledPolicy] = {}
        self._tiers_only = tiers_only

    def reclassify(self, condition: str, parameters: Mapping[str, Any], most: int) -> Reclassified:
        """Classifies at most `most` groups of calls, the largest first."""
        result = Reclassified()
        reached: dict[str, dict[str, int]] = {}
        for row in self._database.rows(
            f"""
            SELECT policy_version, tool_name, count() AS n FROM calls
            WHERE {condition} GROUP BY ALL ORDER BY ALL
            """,
            **parameters,
        ):
            result.calls += row["n"]
            old, tool = self._earlier.get(row["policy_version"]), row["tool_name"]
            if old is None or reach.may_differ(
                tool, old, self._new.policy, tiers_only=self._tiers_only
            ):
                reached.setdefault(row["policy_version"], {})[tool] = row["n"]

        batches = [(version, tools) for version in reached for tools in chunks(reached[version])]
        for done, (version, tools) in enumerate(batches):
            rows = self._distinct(
                condition, parameters, version, tools, most // (len(batches) - done)
            )
            most -= len(rows)
            result.judged += [
                ReclassifiedGroup(row, classified)
                for row in rows
                if (classified := self._classify(row))
            ]
        in_reach = sum(sum(tools.values()) for tools in reached.values())
        result.not_judged = max(in_reach - sum(each.stored["calls"] for each in result.judged), 0)
        return result

    def _distinct(
        self,
        condition: str,
        parameters: Mapping[str, Any],
        version: str,
        tools: list[str],
        most: int,
    ) -> list[dict[str, Any]]:
        policy, tiers_only = self._new.policy, self._tiers_only
        alike = _ALIKE if tiers_only else _JUDGED_ALIKE
        calls = f"""(
            SELECT *, {_CLAIM} AS claim, barred != '' OR boundary_breach != '' AS denied,
                   cityHash64(
                       {alike}, if(tool_name IN {{uniform:Array(String)}}, 0, cityHash64(arguments))
                   ) AS kind
            FROM calls
            WHERE {condition} AND policy_version = {{version:String}}
              AND tool_name IN {{tools:Array(String)}}
        )"""
        uniform = [t for t in tools if reach.ignores_arguments(t, policy, tiers_only=tiers_only)]
        parameters = {**parameters, "version": version, "tools": tools, "uniform": uniform}
        # There may be millions of groups, so only the largest have their arguments fetched.
        largest = self._database.rows(
            f"""
            SELECT kind, count() AS calls, min(time) AS first FROM {calls}
            GROUP BY kind ORDER BY calls DESC, first, kind LIMIT {most}
            """,
            **parameters,
        )
        examples = self._database.rows(
            f"""
            SELECT kind, {alike}, arguments, computed_target, repository FROM {calls}
            WHERE {AT_TIMES} LIMIT 1 BY kind
            """,
            **parameters,
            **at_times(row["first"] for row in largest),
        )
        by_kind = {row["kind"]: row for row in examples}
        return [by_kind[row["kind"]] | row for row in largest if row["kind"] in by_kind]

    def _classify(self, row: dict[str, Any]) -> ClassifiedCall | None:
        """Classifies one call again. Returns None if too little of it is stored to be sure."""
        tool, version, new = row["tool_name"], row["policy_version"], self._new.policy
        report = ReportedCall._make([None] * len(ReportedCall._fields))._replace(
            tool=tool,
            arguments=row["arguments"] or None,
            agent=row["agent"],
            environment=row["environment"],
            risk_tier=row["claim"],
            repository=row["repository"] or None,
        )
        classified = self._new.call_classifier.classify(report)
        if reach.ignores_arguments(tool, new, tiers_only=self._tiers_only):
            return classified
        if (old := self._earlier.get(version)) is None:
            return None
        was, now = (policy_for(each, row["agent"], row["environment"]) for each in (old, new))
        rules_differ = reach.rules_for(tool, was) != reach.rules_for(tool, now)
        if row["arguments"]:
            if reach.tests_what_was_removed(tool, parse_json(row["arguments"]), was, now):
                return None
        elif classified.basis == "unknown" and rules_differ:
            return None

        # The workspace, a server's hints and redacted text are not stored. If the old policy still
        # gives the stored tier without them, they did not matter.
        if version not in self._compiled:
            self._compiled[version] = CompiledPolicy(old)
        again = self._compiled[version].call_classifier.classify(report)
        paths_matter = new.zones is not None and not self._tiers_only
        if paths_matter and again.computed_target != row["computed_target"]:
            return None
        return classified if again.risk_tier == row["risk_tier"] else None
