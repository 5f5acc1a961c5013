"""Collects the parts of one call, and adds them up to a classification.

`cat a && git commit` has a T0 part and a T3 part. The T3 part gives the call its tier, target and
effects, while operations, hosts and paths come from both.
"""

import hashlib
import posixpath
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

from tierwatch.classifier.effects import EFFECTS, T3, T4, Effect
from tierwatch.classifier.production import Production
from tierwatch.classifier.result import ANY_HOST, Classification
from tierwatch.classifier.script_texts import ScriptTexts
from tierwatch.vocabulary import ApprovalMode, Basis, Operation, Tier

MAX_STEPS = 20_000
MAX_DEPTH = 32
MAX_LABEL_CHARS = 200

_CERTAINTY = {Basis.UNKNOWN: 0, Basis.INFERRED: 1, Basis.BUILTIN: 2, Basis.POLICY: 3}
# Looking up an enum's member is slow on Python 3.11.
_UNCERTAIN = _UNKNOWN, _INFERRED = Basis.UNKNOWN, Basis.INFERRED
_BUILTIN, _POLICY, _CALC, _AUTO = Basis.BUILTIN, Basis.POLICY, Operation.CALC, ApprovalMode.AUTO


class LimitError(Exception):
    """The call is too large or too deeply nested to read in full."""


@dataclass(slots=True)
class Part:
    """One thing that a call does."""

    effect: Effect
    tier: Tier
    target: str
    subject: str
    basis: Basis
    # The effect's words, the command and the target as they were found, before any policy rule.
    action: tuple[str, str, str]
    # What else sets the part apart for an approver: its verb or flags, and further places.
    detail: str = ""
    scope: str = ""
    # The subcommand of a program that has no rules.
    verb: str = ""
    # Whether the effect was taken from a name alone.
    guessed: bool = False
    # Whether the part is unknown, and so may do anything on any host.
    opaque: bool = False
    approval: ApprovalMode | None = None
    # The position of the policy rule that set the tier.
    rule: int | None = None
    # Whether the command that it belongs to has been through the policy's rules.
    rules_applied: bool = False
    # Ends the reason of a part that a script's text bears on, and identifies that text.
    note: str = ""
    script_version: str = ""
    # Whether the part was judged by the name of a script whose text was then read.
    was_read: bool = False

    @property
    def reason(self) -> str:
        if self.basis is _POLICY:
            source = "the catalog" if self.rule is None else f"policy rule {self.rule + 1}"
            return f"{source} puts {self.subject} at {self.tier}{self.note}"
        hedge = ", judging by its name" if self.basis is _INFERRED else ""
        return f"{self.subject} {self.effect.does}{hedge}{self.note}"

    def become(self, kind: str) -> None:
        """Take another effect, now that the rest of the call shows what this part comes to."""
        self.effect = EFFECTS[kind]
        self.tier, self.action = self.effect.tier, (self.effect.does, *self.action[1:])

    def describe(self) -> tuple[str, str]:
        """What the part does and where, such as "writes to a database (`psql`, INSERT)"."""
        does, subject, target = self.action
        # One yes covers an unknown program, unless its verb suggests a write, which is a part too.
        if self.verb and self.basis is not _UNKNOWN:
            subject = f"{subject}, {self.verb}"
        if self.detail:
            subject = f"{subject}, {self.detail}"
        if self.scope:
            target = " ".join([target, *(p for p in self.scope.split() if p not in target.split())])
        return f"{does} ({subject})", target


class Findings:
    def __init__(self, production: Production, environment: str, workspace: str) -> None:
        self.parts: list[Part] = []
        self.operations: set[Operation] = set()
        self.hosts: set[str] = set()
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        # The files whose contents are shown, and not only their names.
        self.viewed: list[str] = []
        self.known_tool = True

        self.environment = environment
        self.workspace = workspace
        # Whether the workspace is only the folder that the call's own arguments name.
        self.workspace_is_assumed = False
        # Whether the call comes from a coding agent whose project is somewhere that is not known.
        self.project_is_unknown = False
        self.directory = ""
        # The container or other machine that commands run in, whose paths are not this machine's.
        self.elsewhere = ""
        self.depth = 0
        self.steps_left = MAX_STEPS
        self.over_limit = False
        self.production = production
        self.scripts: ScriptTexts | None = None
        # Whether the answer rests on anything that `scripts` gave.
        self.used_files = False

    def add(
        self,
        kind: str,
        target: str,
        subject: str,
        basis: Basis = Basis.BUILTIN,
        places: Iterable[str] = (),
        detail: str = "",
        scope: str = "",
    ) -> None:
        """Record an effect. `places` are the names that may show it to be on production."""
        effect = EFFECTS[kind]
        if places and effect.tier >= T3 and self.is_production(places):
            effect = EFFECTS[effect.in_production or kind]
            effect = effect._replace(axes=effect.axes._replace(target="production"))
        self.operations.update(effect.operations)
        action = effect.does, subject, target
        part = Part(effect, effect.tier, target, subject, basis, action, detail, scope)
        if basis is not _BUILTIN:
            part.guessed, part.opaque = basis is _INFERRED, basis is _UNKNOWN
        if self.elsewhere:
            part.scope += f" {self.elsewhere}"
        self.parts.append(part)

    def unknown(
        self, target: str, subject: str, why: str, detail: str = "", scope: str = ""
    ) -> None:
        self.add("unknown", target, subject, _UNKNOWN, (), detail, scope)
        self.parts[-1].effect = EFFECTS["unknown"]._replace(does=why)

    def folder(self) -> str:
        """The folder that a command runs in. Only a known workspace's root is written as `.`."""
        if self.workspace_is_assumed and not self.elsewhere:
            return posixpath.normpath(posixpath.join(self.workspace, self.directory))
        return self.directory or "."

    def folder_scope(self) -> str:
        """Names the folder, for a target such as `npm:install` that does not."""
        return f"workspace:{self.folder()}"

    def spend(self, steps: int = 1) -> None:
        self.steps_left -= steps
        if self.steps_left < 0 or self.depth > MAX_DEPTH:
            raise LimitError

    def is_production(self, places: Iterable[str]) -> bool:
        names = list(places)
        self.steps_left -= len(names) // 8
        return self.production.is_named_in(names)

    def target(self) -> str:
        """The riskiest part's target. From T3 up, it names every part at that tier."""
        return self._target(max(self.parts, key=_rank))

    def _target(self, top: Part) -> str:
        if top.tier < T3 or len(self.parts) == 1:
            return _shorten(top.target)
        tied = dict.fromkeys(part.target for part in self.parts if part.tier == top.tier)
        return _shorten(" ".join(tied))

    def result(self, approval: ApprovalMode | None = None) -> Classification:
        top = least_sure = self.parts[0]
        if len(self.parts) > 1:
            top = least_sure = max(self.parts, key=_rank)
            for part in self.parts if top.tier < T4 else ():
                if (
                    part.basis in _UNCERTAIN
                    and _CERTAINTY[part.basis] < _CERTAINTY[least_sure.basis]
                ):
                    least_sure = part
        for part in self.parts:
            if part.opaque:
                self.hosts.add(ANY_HOST)
        reason = top.reason if least_sure is top else f"{top.reason}; {least_sure.reason}"
        if len(self.operations) > 1:
            self.operations.discard(_CALC)
        return Classification(
            top.tier,
            self._target(top),
            least_sure.basis,
            _shorten(reason),
            top.effect.axes,
            tuple(sorted(self.operations)),
            tuple(sorted(self.hosts)) if self.hosts else (),
            tuple(sorted(self.reads)) if self.reads else (),
            tuple(sorted(self.writes)) if self.writes else (),
            approval,
            self.known_tool,
            *self._effects(top),
            self.used_files,
        )

    def _effects(self, top: Part) -> tuple[tuple[tuple[str, str], ...], tuple[str, ...]]:
        """What an approval covers, and the versions of the scripts that it rests on."""
        if len(self.parts) == 1:
            return (top.describe(),), (top.script_version,) if top.script_version else ()
        lowest = top.tier if top.tier < T3 else T3
        # A rule can ask for approval of a part whatever its tier is.
        parts = [p for p in self.parts if p.tier >= lowest or (p.approval and p.approval != _AUTO)]
        # A guessed part needs approval too, however harmless it seems. An unknown one is T3.
        unknown = {p.subject for p in parts if p.opaque}
        parts += [p for p in self.parts if p.basis is _INFERRED and p.subject not in unknown]
        versions = sorted({part.script_version for part in parts} - {""}) if self.used_files else ()
        return tuple(sorted(set(map(Part.describe, parts)))), tuple(versions)


def fingerprint(*code: object) -> str:
    """Stands for code whose effect is not known, so that its approval covers no other code."""
    return f"code {hashlib.sha256(ascii(code).encode()).hexdigest()[:20]}"


def _rank(part: Part) -> tuple[Tier, int, bool, bool]:
    """Among parts of one tier, prefer the most certain one, and then the most specific one."""
    specific = not part.target.startswith("workspace:")
    return part.tier, _CERTAINTY[part.basis], part.effect is not EFFECTS["calc"], specific


def _shorten(text: str) -> str:
    """Cut between words, since half a secret escapes redaction. A checksum stands for the rest."""
    if len(text) <= MAX_LABEL_CHARS:
        return text
    head = text[: MAX_LABEL_CHARS - 10]
    cut = max(head.rfind(" "), head.rfind("/"), head.find(":")) + 1
    return f"{head[:cut]}…{zlib.crc32(text.encode(errors='replace')):08x}"
