"""Where a call acts, and what it does there. An approval is bound to both."""

import re
from typing import Any

from tierwatch.classifier.result import Classification
from tierwatch.digests import digest
from tierwatch.vocabulary import Operation, Tier

# The classifier writes `.` for the agent's own project, as in `repo:.` and `worker:.`.
_THIS_PROJECT = re.compile(r"(?<=:)\.(?= |$)")
_NEXT_TARGET = re.compile(r" (?=[\w-]+:)")
# Among the digests of a call's effects, this starts each one that stands for a script's text.
SCRIPT_DIGEST = "script:"
# The collector adds this to them if any script was read, even one that needs no approval.
READ_SCRIPTS = "read_scripts"


def placed(target: str, repository: str) -> str:
    """`repo:.` becomes `repo:acme/site`."""
    if not repository or ":." not in target:
        return target
    return _THIS_PROJECT.sub(lambda _: repository, target)


def depends_on_repository(call: Classification) -> bool:
    """Whether the same arguments would act on something else in another project."""
    uses_machine = call.reads or call.writes or Operation.PROC_SPAWN in call.operations
    return bool(uses_machine or _THIS_PROJECT.search(call.target))


def named_target(stated: str, computed: str, arguments: Any) -> str:
    """The caller's own name for the target. Empty if it adds nothing, or is stale.

    `service:staging-api` is stale when the arguments name `prod-api` and not `staging-api`.
    """
    if stated in ("", computed):
        return ""

    def is_in_arguments(name: str) -> bool:
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", str(arguments)))

    kind, _, name = stated.partition(":")
    parts = (each.partition(":") for each in _NEXT_TARGET.split(computed))
    rivals = [other for other_kind, _, other in parts if other_kind == kind and other != "."]
    is_stale = any(map(is_in_arguments, rivals)) and not is_in_arguments(name)
    return "" if is_stale else stated


def covered_effects(call: Classification) -> tuple[tuple[str, str], ...]:
    """What a yes for the run covers, as pairs of an effect and its target.

    For an unknown tool, or one that only seems harmless, the question is whether the tool may be
    used at all. Its target is a guess too, so asking again for each would tell nobody anything.
    """
    if call.basis.unclassified and (not call.known_tool or call.risk_tier < Tier.T3):
        return tuple(sorted({(does, "any target") for does, _ in call.effects}))
    return call.effects


def effect_digests(call: Classification) -> str:
    """A digest for each effect and its target, joined by spaces. Redaction does not alter them."""
    digests = [digest(effect)[:16] for effect in covered_effects(call)]
    return " ".join(digests + [SCRIPT_DIGEST + digest(each)[:16] for each in call.script_versions])
