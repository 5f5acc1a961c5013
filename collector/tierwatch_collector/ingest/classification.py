"""The collector's own reading of a call: classify it again, digest it, then redact it.

Received spans, the gate and approval requests all read calls here, so they cannot disagree.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from tierwatch.classifier import Classification, Classifier, canonical_tool_name
from tierwatch.decision.checks.amounts import budgeted_paths, numbers_in, with_amounts
from tierwatch.decision.checks.claims import weigh_claim
from tierwatch.decision.checks.limits import approval_mode, call_refusals
from tierwatch.decision.checks.places import (
    depends_on_repository,
    effect_digests,
    named_target,
    placed,
)
from tierwatch.decision.checks.refusal import BOUNDARY_CODES
from tierwatch.decision.checks.zones import likely_workspace, with_paths
from tierwatch.digests import arguments_digest, canonical_json, digest
from tierwatch.policy.model import Policy
from tierwatch.redaction import was_altered
from tierwatch.vocabulary import ApprovalMode, Basis, Tier
from tierwatch_collector.ingest.payloads import json_object, parse_arguments, parse_json, thinned
from tierwatch_collector.ingest.redaction import ColumnRedactor
from tierwatch_collector.receivers.limits import MAX_REDACTED_VALUES

# How many characters of a call's arguments are stored, by the tier's `logging`.
ARGUMENT_LIMITS = {"summary": 1_000, "full": 16_000}
_LONGEST_REMEMBERED = 1_000
_MOST_REMEMBERED = 20_000
_AUTO = ApprovalMode.AUTO
_TIERS = {tier.value: tier for tier in Tier}
_BASES = {basis.value: basis for basis in Basis}


class ReportedCall(NamedTuple):
    """What a span says about a call, as text. None where it says nothing."""

    tool: str
    arguments: str | None
    environment: str | None
    workspace: str | None
    risk_tier: str | None
    # Only tierwatch's own layers send the rest.
    basis: str | None
    declared_tier: str | None
    provisional: str | None
    arguments_digest: str | None
    annotations: str | None
    real_paths: str | None
    effect_digests: str | None
    target_digest: str | None
    amounts: str | None
    # Any sender may state these two.
    target: str | None
    repository: str | None


class ClassifiedCall(NamedTuple):
    """Named as the columns that store it."""

    tool_name: str
    arguments: str
    arguments_digest: str
    risk_tier: str
    claimed_tier: str
    understated: bool
    basis: str
    reason: str
    repository: str
    # The target that the caller named, or else the computed one.
    target: str
    computed_target: str
    target_digest: str
    effect_digests: str
    amounts: str
    operations: tuple[str, ...]
    hosts: tuple[str, ...]
    confidential: bool
    approval_mode: str
    barred: str
    boundary_breach: str


# For a span that is no call: "", False or () in each field.
NOT_A_CALL = ClassifiedCall(*(kind() for kind in ClassifiedCall.__annotations__.values()))


def call_columns(readings: Sequence[ClassifiedCall]) -> dict[str, pa.Array]:
    types = {str: pa.string(), bool: pa.bool_(), tuple[str, ...]: pa.list_(pa.string())}
    columns = zip(*readings, strict=True)
    return {
        name: pa.array(values, types[kind])
        for (name, kind), values in zip(
            ClassifiedCall.__annotations__.items(), columns, strict=True
        )
    }


class CallClassifier:
    def __init__(self, policy: Policy, redaction: ColumnRedactor) -> None:
        self.classifier = Classifier(policy)
        self._policy = policy
        self._redaction = redaction
        self._remembered: dict[tuple[Any, ...], ClassifiedCall] = {}

    def read_report(self, report: tuple[Any, ...]) -> ClassifiedCall:
        return self.read_reports([report])[0]

    def read_reports(self, reports: Sequence[tuple[Any, ...]]) -> list[ClassifiedCall]:
        """Takes plain tuples in the order of `ReportedCall`, which are much quicker to make."""
        known = list(map(self._remembered.get, reports))
        unseen = {report for report, reading in zip(reports, known, strict=True) if not reading}
        fresh = self._read(map(ReportedCall._make, unseen))
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered = {}
        self._remembered |= {
            report: reading
            for report, reading in fresh.items()
            if len(report.arguments or "") <= _LONGEST_REMEMBERED
        }
        return [reading or fresh[report] for report, reading in zip(reports, known, strict=True)]

    def describe(
        self,
        tool: str,
        arguments: Any,
        found: Classification,
        weighed: Classification,
        *,
        claimed: Tier | None,
        workspace: str,
        repository: str,
        stated_target: str,
        sent_amounts: str | None = None,
        is_huge: bool = False,
    ) -> ClassifiedCall:
        """`found` is what the arguments alone show, and `weighed` is what holds with the claim."""
        tool, captured, redaction = (
            canonical_tool_name(tool),
            arguments is not None,
            self._redaction,
        )
        limit = ARGUMENT_LIMITS[self._policy.tool_policy.tiers[weighed.risk_tier].logging]
        storable = thinned(arguments) if is_huge else arguments
        redacted = redaction.redactor.arguments(storable, limit, tool) if captured else ""
        text = redaction.quoting(storable, redacted, tool)
        mode = approval_mode(weighed, self._policy)
        repository = repository if depends_on_repository(weighed) else ""
        computed = placed(weighed.target, repository)
        named = named_target(placed(stated_target, repository), computed, arguments)
        barred = breach = ""
        for refusal in call_refusals(weighed, self._policy, workspace):
            if refusal.code in BOUNDARY_CODES:
                breach = breach or text(refusal.reason)
            else:
                barred = refusal.code
        certain = found.basis in (Basis.POLICY, Basis.BUILTIN)
        return ClassifiedCall(
            tool_name=redaction.built_in.name(tool),
            arguments=redacted,
            arguments_digest=arguments_digest(tool, arguments) if captured else "",
            risk_tier=weighed.risk_tier,
            claimed_tier=claimed or "",
            understated=certain and claimed is not None and claimed < found.risk_tier,
            basis=weighed.basis,
            reason=text(weighed.reason),
            repository=redaction.identity(repository),
            target=text(named or computed),
            computed_target=text(computed),
            target_digest=digest(named) if named else "",
            effect_digests=effect_digests(weighed) if captured and mode is not _AUTO else "",
            amounts=self._amounts(tool, arguments, redacted, sent_amounts),
            operations=weighed.operations,
            hosts=tuple(map(text, weighed.hosts)),
            confidential=weighed.axes.confidentiality != "ordinary",
            approval_mode=mode,
            barred=barred,
            boundary_breach=breach,
        )

    def _amounts(self, tool: str, arguments: Any, redacted: str, sent: str | None) -> str:
        """What budgets name, and for a budget that is added later, what is stored anyway."""
        amounts = numbers_in(arguments)
        if amounts is not None and was_altered(redacted):
            amounts = numbers_in(parse_json(redacted))
        amounts = with_amounts(amounts, budgeted_paths(tool, self._policy), arguments, sent)
        return "" if amounts is None else canonical_json(amounts)

    def _read(self, unseen: Iterable[ReportedCall]) -> dict[Any, ClassifiedCall]:
        """Like calls together, and one step at a time: the processor's caches save a third."""
        reports = sorted(unseen, key=lambda report: (report.tool, report.arguments or ""))
        parsed = [parse_arguments(report.arguments) for report in reports]
        found = [self._classify(each, *parts) for each, parts in zip(reports, parsed, strict=True)]
        readings = map(self._reading, reports, (arguments for arguments, _ in parsed), found)
        return dict(zip(reports, readings, strict=True))

    def _classify(self, report: ReportedCall, arguments: Any, cut_short: bool) -> Classification:
        found = self.classifier.classify(
            report.tool,
            arguments,
            annotations=json_object(report.annotations) if report.annotations else None,
            environment=report.environment or "",
            workspace=report.workspace or "",
            cut_short=cut_short,
        )
        if report.real_paths:
            paths = json_object(report.real_paths)
            found = with_paths(found, _texts(paths.get("reads")), _texts(paths.get("writes")))
        return found

    def _reading(
        self, report: ReportedCall, arguments: Any, found: Classification
    ) -> ClassifiedCall:
        workspace, zones = report.workspace or "", self._policy.zones
        if zones and not workspace:
            workspace = likely_workspace(found, zones)

        stated, declared = _tier(report.risk_tier), _tier(report.declared_tier)
        altered = bool(report.arguments_digest) and was_altered(report.arguments or "")
        reading = self.describe(
            report.tool,
            arguments,
            found,
            _weigh(found, report, stated, declared, altered),
            claimed=declared or stated,
            workspace=workspace,
            repository=report.repository or report.workspace or "",
            stated_target=report.target or "",
            sent_amounts=report.amounts if altered else None,
            is_huge=len(report.arguments or "") > 2 * MAX_REDACTED_VALUES,
        )
        # Only redaction excuses a digest that the values at hand do not have.
        if altered:
            needs_effects = reading.effect_digests and report.effect_digests
            reading = reading._replace(
                arguments_digest=report.arguments_digest or "",
                effect_digests=needs_effects or reading.effect_digests,
                target_digest=report.target_digest or "",
            )
        elif report.target_digest and was_altered(report.target or ""):
            reading = reading._replace(target_digest=report.target_digest)
        # Our library's own finding may lag behind a policy edit. That is no false claim.
        return reading._replace(understated=False) if report.basis and not declared else reading


def _weigh(
    found: Classification,
    report: ReportedCall,
    stated: Tier | None,
    declared: Tier | None,
    altered: bool,
) -> Classification:
    basis = _BASES.get(report.basis or "")
    if basis is None or stated is None:
        return weigh_claim(found, stated)
    if report.provisional == "true" and found.basis is Basis.POLICY:
        return weigh_claim(found, declared)
    # The library read the arguments whole, before it redacted and shortened them.
    saw_more = stated > found.risk_tier or (altered and found.basis is Basis.UNKNOWN)
    if saw_more and basis in (Basis.BUILTIN, Basis.INFERRED, Basis.UNKNOWN):
        reason = "as the agent's library read the whole call"
        return replace(found, risk_tier=stated, basis=basis, reason=reason, approval=None)
    return weigh_claim(found, declared if basis.unclassified else stated)


def _tier(text: str | None) -> Tier | None:
    return _TIERS.get(text.strip().upper()) if text else None


def _texts(values: Any) -> list[str]:
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []
