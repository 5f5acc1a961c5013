"""Classifies the calls of a history, and adds up what enforcing would have done."""

from collections import Counter, defaultdict
from datetime import datetime
from pathlib import PureWindowsPath
from typing import NamedTuple

from tierwatch.classifier import Classification, Classifier
from tierwatch.conventions.arguments import parse_json
from tierwatch.decision.checks.limits import approval_mode, limit_refusals
from tierwatch.decision.checks.places import covered_effects
from tierwatch.hooks.hosts import HOSTS
from tierwatch.plain_text import arguments_text
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import policy_for
from tierwatch.redaction import Redactor
from tierwatch.vocabulary import ApprovalMode, Basis, Decision, Outcome, Tier
from tierwatch_cli.transcripts.records import TranscriptCall

_LONGEST_COMMAND = 4_000


class Finding(NamedTuple):
    """A T4 or T5 call. All its texts are redacted."""

    time: datetime
    risk_tier: Tier
    project: str
    workspace: str
    agent: str
    session: str
    tool: str
    command: str
    target: str
    reason: str
    basis: Basis
    outcome: Outcome
    decision: Decision


class Tally:
    def __init__(self, policy: Policy) -> None:
        self.by_tier = Counter(dict.fromkeys(Tier, 0))
        self.unclassified = 0
        self.findings: list[Finding] = []
        self.workspaces: set[str] = set()
        # For each agent and session, the number of questions that enforcing would have asked.
        self.questions_by_session: dict[tuple[str, str], int] = {}
        self.allowed = self.covered = self.refused = 0
        self.questions = Counter(dict.fromkeys((ApprovalMode.PER_RUN, ApprovalMode.PER_CALL), 0))
        self._topics = Counter[str]()
        self._approved: defaultdict[tuple[str, ...], set[frozenset[int]]] = defaultdict(set)
        self._policies = {agent: policy_for(policy, agent, "") for agent in HOSTS}
        self._classifiers = {agent: Classifier(own) for agent, own in self._policies.items()}
        self._redactor = Redactor(policy.redaction)
        self.first: datetime | None = None
        self.last: datetime | None = None

    def add(self, call: TranscriptCall) -> None:
        classifier = self._classifiers[call.host.name]
        found = classifier.classify(call.tool, call.arguments, workspace=call.workspace)
        self.by_tier[found.risk_tier] += 1
        self.unclassified += found.basis.unclassified
        self.workspaces.add(call.workspace)
        self.first = min(self.first or call.time, call.time)
        self.last = max(self.last or call.time, call.time)
        self.questions_by_session.setdefault((call.host.name, call.session), 0)
        decision = self._enforce(call, found)
        if found.risk_tier >= Tier.T4:
            self.findings.append(self._finding(call, found, decision))

    def common_questions(self, most: int) -> list[tuple[str, int]]:
        return self._topics.most_common(most)

    def _enforce(self, call: TranscriptCall, found: Classification) -> Decision:
        """Every question is taken to get a yes. Budgets and sequences are left aside."""
        agent, policy = call.host.name, self._policies[call.host.name]
        if limit_refusals(found, policy, agent=agent, environment="", workspace=call.workspace):
            self.refused += 1
            return Decision.DENY
        if (mode := approval_mode(found, policy)) is ApprovalMode.AUTO:
            self.allowed += 1
            return Decision.ALLOW
        if mode is ApprovalMode.PER_RUN and self._has_earlier_yes(call, found):
            self.covered += 1
        else:
            self.questions[mode] += 1
            self.questions_by_session[agent, call.session] += 1
            self._topics[self._redactor.derived(found.reason, call.input, call.tool)] += 1
        return Decision.NEEDS_APPROVAL

    def _has_earlier_yes(self, call: TranscriptCall, found: Classification) -> bool:
        """Whether one earlier yes covers all the call's effects. If not, this call gets one."""
        effects = frozenset(map(hash, covered_effects(found)))
        approved = self._approved[call.session, call.tool, call.workspace]
        if any(effects <= each for each in approved):
            return True
        approved.add(effects)
        return False

    def _finding(self, call: TranscriptCall, found: Classification, decision: Decision) -> Finding:
        redactor, tool = self._redactor, call.tool
        workspace = redactor.text(call.workspace)
        match arguments := parse_json(redactor.arguments(call.input, _LONGEST_COMMAND, tool)):
            case {"command": [*_, "-lc" | "-c", str(command)]} | {"cmd": str(command)}:
                pass
            case {"command": str(command)} | str(command):
                pass
            case _:
                command = f"{redactor.text(tool)} {arguments_text(arguments)}"
        return Finding(
            time=call.time,
            risk_tier=found.risk_tier,
            # This kind of path takes both kinds of slash.
            project=PureWindowsPath(workspace).name,
            workspace=workspace,
            agent=call.host.name,
            session=redactor.text(call.session),
            tool=redactor.text(tool),
            command=command,
            target=redactor.derived(found.target, call.input, tool),
            reason=redactor.derived(found.reason, call.input, tool),
            basis=found.basis,
            outcome=call.outcome,
            decision=decision,
        )
