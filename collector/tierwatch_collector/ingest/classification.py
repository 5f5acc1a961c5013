"""Classifies a reported call again, takes its digests, and only then redacts it.

For example, a span claims T1 for `git push --force`. The classifier finds a higher tier, so that
tier is stored, with `claimed_tier` T1 and `understated` true. Received spans, the gate and approval
requests all use this module, so they cannot disagree.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tierwatch.classifier import Classification, Classifier, canonical_tool_name
from tierwatch.conventions.arguments import json_object, parse_arguments, parse_json
from tierwatch.decision.checks.amounts import budgeted_paths, numbers_in, with_amounts
from tierwatch.decision.checks.claims import weigh_claim
from tierwatch.decision.checks.limits import approval_mode, call_refusals
from tierwatch.decision.checks.places import (
    READ_SCRIPTS,
    depends_on_repository,
    effect_digests,
    named_target,
    placed,
)
from tierwatch.decision.checks.refusal import BOUNDARY_CODES
from tierwatch.decision.checks.scripts import decode_scripts
from tierwatch.decision.checks.zones import likely_workspace, with_paths
from tierwatch.digests import arguments_digest, canonical_json, digest
from tierwatch.policy.model import Policy
from tierwatch.policy.profiles import profile_for, with_profile
from tierwatch.redaction import was_altered
from tierwatch.vocabulary import ApprovalMode, Basis, Tier
from tierwatch_collector.common.columns import Columns, Mask
from tierwatch_collector.ingest.payloads import without_huge_values
from tierwatch_collector.ingest.redaction import ColumnRedactor
from tierwatch_collector.receivers.limits import MAX_REDACTED_VALUES

# How many characters of a call's arguments are stored, by the tier's `logging`.
ARGUMENT_LIMITS = {"summary": 1_000, "full": 16_000}
_LONGEST_CACHED = 1_000
_MOST_CACHED = 20_000
_AUTO = ApprovalMode.AUTO
_TIERS = {tier.value: tier for tier in Tier}
_BASES = {basis.value: basis for basis in Basis}


class ReportedCall(NamedTuple):
    """What a span says about a call, as text. None where it says nothing."""

    tool: str
    arguments: str | None
    # This is None if the policy has no profiles, so that agents share the cached results.
    agent: str | None
    environment: str | None
    workspace: str | None
    risk_tier: str | None
    # Only tierwatch's own sources send these.
    basis: str | None
    declared_tier: str | None
    provisional: str | None
    arguments_digest: str | None
    annotations: str | None
    real_paths: str | None
    effect_digests: str | None
    target_digest: str | None
    amounts: str | None
    scripts: str | None
    # Any sender may state these two.
    target: str | None
    repository: str | None
    # Whether the span was made from a coding agent's log, which does not say where the project is.
    from_host_log: bool | None


class ClassifiedCall(NamedTuple):
    """Each field has the name of the column that stores it."""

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
    # The code of a refusal that no approval can lift, or else empty.
    barred: str
    boundary_breach: str


# For a span that is no call: "", False or () in each field.
NOT_A_CALL = ClassifiedCall(*(kind() for kind in ClassifiedCall.__annotations__.values()))


def call_columns(calls: Sequence[ClassifiedCall]) -> dict[str, pa.Array]:
    types = {str: pa.string(), bool: pa.bool_(), tuple[str, ...]: pa.list_(pa.string())}
    fields = zip(ClassifiedCall.__annotations__.items(), zip(*calls, strict=True), strict=True)
    return {name: pa.array(values, types[kind]) for (name, kind), values in fields}


class CallClassifier:
    def __init__(self, policy: Policy, redaction: ColumnRedactor) -> None:
        self.classifier = Classifier(policy)
        self.policy = policy
        self._redaction = redaction
        self._cache: dict[tuple[Any, ...], ClassifiedCall] = {}
        self._by_profile = {
            profile.name: CallClassifier(with_profile(policy, profile), redaction)
            for profile in policy.profiles
        }

    def for_caller(self, agent: str, environment: str) -> "CallClassifier":
        """The classifier of the caller's profile, or this one if the caller has none."""
        profile = profile_for(self.policy, agent, environment)
        return self if profile is None else self._by_profile[profile.name]

    def classify(self, report: ReportedCall) -> ClassifiedCall:
        return self._classify_all([report])[0]

    def columns(self, reports: Iterable[tuple[Any, ...]], rows: Mask) -> Columns:
        """`reports` has a plain tuple, laid out like `ReportedCall`, for each chosen row."""
        distinct: dict[tuple[Any, ...], int] = {}
        index = np.zeros(len(rows), np.int64)
        index[rows] = [distinct.setdefault(report, len(distinct) + 1) for report in reports]
        columns = call_columns([NOT_A_CALL, *self._classify_all(list(distinct))])
        return {name: column.take(index) for name, column in columns.items()}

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
        tool, redaction = canonical_tool_name(tool), self._redaction
        captured = arguments is not None
        limit = ARGUMENT_LIMITS[self.policy.tool_policy.tiers[weighed.risk_tier].logging]
        storable = without_huge_values(arguments) if is_huge else arguments
        redacted = redaction.redactor.arguments(storable, limit, tool) if captured else ""
        text = redaction.quoting(storable, redacted, tool)
        mode = approval_mode(weighed, self.policy)
        repository = repository if depends_on_repository(weighed) else ""
        computed = placed(weighed.target, repository)
        named = named_target(placed(stated_target, repository), computed, arguments)
        deny_code = breach = ""
        for refusal in call_refusals(weighed, self.policy, workspace):
            if refusal.code in BOUNDARY_CODES:
                breach = breach or text(refusal.reason)
            else:
                deny_code = refusal.code
        digests = effect_digests(weighed) if captured and mode is not _AUTO else ""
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
            effect_digests=_with_mark(digests, found),
            amounts=self._amounts(tool, arguments, redacted, sent_amounts),
            operations=weighed.operations,
            hosts=tuple(map(text, weighed.hosts)),
            confidential=weighed.axes.confidentiality != "ordinary",
            approval_mode=mode,
            barred=deny_code,
            boundary_breach=breach,
        )

    def _amounts(self, tool: str, arguments: Any, redacted: str, sent: str | None) -> str:
        """The numbers that budgets name, and for future budgets, all that redaction leaves."""
        amounts = numbers_in(arguments)
        if amounts is not None and was_altered(redacted):
            amounts = numbers_in(parse_json(redacted))
        amounts = with_amounts(amounts, budgeted_paths(tool, self.policy), arguments, sent)
        return "" if amounts is None else canonical_json(amounts)

    def _classify_all(self, reports: Sequence[tuple[Any, ...]]) -> list[ClassifiedCall]:
        cached = list(map(self._cache.get, reports))
        new = [ReportedCall._make(r) for r, call in zip(reports, cached, strict=True) if not call]
        # The CPU's caches work best if similar calls go through each step together.
        new.sort(key=lambda report: (report.tool, report.arguments or ""))
        parsed = [parse_arguments(report.arguments) for report in new]
        own = [self.for_caller(report.agent or "", report.environment or "") for report in new]
        found = [
            classifier._from_arguments(report, *parts)
            for classifier, report, parts in zip(own, new, parsed, strict=True)
        ]
        calls = map(CallClassifier._with_claims, own, new, (parts[0] for parts in parsed), found)
        fresh: dict[Any, ClassifiedCall] = dict(zip(new, calls, strict=True))
        if len(self._cache) > _MOST_CACHED:
            self._cache = {}
        self._cache |= {
            r: fresh[r]
            for r in new
            if len(r.arguments or "") + len(r.scripts or "") <= _LONGEST_CACHED
        }
        return [call or fresh[report] for report, call in zip(reports, cached, strict=True)]

    def _from_arguments(
        self, report: ReportedCall, arguments: Any, cut_short: bool
    ) -> Classification:
        found = self.classifier.classify(
            report.tool,
            arguments,
            annotations=json_object(report.annotations) if report.annotations else None,
            environment=report.environment or "",
            workspace=report.workspace or "",
            cut_short=cut_short,
            in_project=bool(report.from_host_log),
            scripts=decode_scripts(report.scripts) or None,
        )
        if report.real_paths:
            paths = json_object(report.real_paths)
            found = with_paths(found, _texts(paths.get("reads")), _texts(paths.get("writes")))
        return found

    def _with_claims(
        self, report: ReportedCall, arguments: Any, found: Classification
    ) -> ClassifiedCall:
        workspace, zones = report.workspace or "", self.policy.zones
        if zones and not workspace:
            workspace = likely_workspace(found, zones)

        stated, declared = _tier(report.risk_tier), _tier(report.declared_tier)
        altered = bool(report.arguments_digest) and was_altered(report.arguments or "")
        call = self.describe(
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
        # The sender's digests are trusted only if redaction has changed the values behind them.
        needs_effects = report.effect_digests and call.effect_digests not in ("", READ_SCRIPTS)
        if needs_effects and (altered or was_altered(report.scripts or "")):
            call = call._replace(effect_digests=_with_mark(report.effect_digests or "", found))
        if altered:
            call = call._replace(
                arguments_digest=report.arguments_digest or "",
                target_digest=report.target_digest or "",
            )
        elif report.target_digest and was_altered(report.target or ""):
            call = call._replace(target_digest=report.target_digest)
        # The library may have used an older policy. A low tier is then not a false claim.
        return call._replace(understated=False) if report.basis and not declared else call


def _with_mark(digests: str, found: Classification) -> str:
    return f"{digests} {READ_SCRIPTS}".lstrip() if found.read_scripts else digests


def _weigh(
    found: Classification,
    report: ReportedCall,
    stated: Tier | None,
    declared: Tier | None,
    altered: bool,
) -> Classification:
    """Combines what the collector found with the tier that the sender stated."""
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
