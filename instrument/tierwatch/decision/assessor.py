"""Classifies and redacts a call under one policy."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from tierwatch.classifier import Classification, Classifier
from tierwatch.classifier.script_texts import Script, ScriptName, ScriptTexts
from tierwatch.conventions import attributes as names
from tierwatch.decision.checks.amounts import budgeted_paths, numbers_in, with_amounts
from tierwatch.decision.checks.carried import carried_paths, parsed_json
from tierwatch.decision.checks.claims import weigh_claim
from tierwatch.decision.checks.places import (
    depends_on_repository,
    effect_digests,
    named_target,
    placed,
)
from tierwatch.decision.checks.scripts import (
    Scripts,
    decode_scripts,
    encode_scripts,
    without_bodies,
    without_script_secrets,
)
from tierwatch.decision.repository import repository_of
from tierwatch.decision.toolcall import ToolCall
from tierwatch.digests import arguments_digest, canonical_json, digest
from tierwatch.log import logger
from tierwatch.policy.profiles import profile_for, with_profile
from tierwatch.redaction import Redactor, may_hide_secrets, omitted, was_altered
from tierwatch.redaction.names import argument_kind
from tierwatch.scripts.workspace import WorkspaceScripts
from tierwatch.vocabulary import Basis, Tier

if TYPE_CHECKING:
    from tierwatch.policy.model import Policy

MAX_ARGUMENT_CHARS = 64 * 1024
MAX_TEXT_CHARS = 2048

_CACHED_CALLS = 2048
_CACHED_CHARS = 2048
_CACHED_SCRIPTS = 64


class Assessment(NamedTuple):
    classification: Classification
    provisional: bool
    # These redacted attributes depend only on the tool and arguments. Copy them before any change.
    attributes: dict[str, Any]
    # The paths of this tool that the policy's sequences compare.
    carried_paths: list[str]
    # The scripts that the call would run, encoded and unredacted.
    scripts: str = ""


class Assessor:
    """It never raises: a call that cannot be classified is unknown. Threads may share one."""

    def __init__(
        self, policy: Policy, *, environment: str = "", workspace: str = "", assumed: bool = False
    ) -> None:
        """An `assumed` policy stands in for the server's, which is not known yet."""
        self.policy = policy
        self.environment = environment
        self.workspace = workspace
        self.repository = repository_of(workspace)
        self.assumed = assumed
        self.redactor = Redactor(policy.redaction)
        self._classifier = Classifier(policy)
        self._redacted_script = lru_cache(_CACHED_SCRIPTS)(self._redact_script)
        # The cache has two generations, so that frequent calls survive a flood of new ones.
        self._recent: dict[tuple[Any, ...], Assessment] = {}
        self._older: dict[tuple[Any, ...], Assessment] = {}
        self._by_profile: dict[str, Assessor] = {}

    def for_agent(self, agent: str) -> Assessor:
        """The assessor of the agent's profile, or this one if the agent has none."""
        if (profile := profile_for(self.policy, agent, self.environment)) is None:
            return self
        if profile.name not in self._by_profile:
            assessor = Assessor(
                with_profile(self.policy, profile),
                environment=self.environment,
                workspace=self.workspace,
                assumed=self.assumed,
            )
            self._by_profile.setdefault(profile.name, assessor)
        return self._by_profile[profile.name]

    def assess(self, call: ToolCall) -> Assessment:
        # For plain JSON, `repr` tells values apart as well as the canonical form, and is quicker.
        text = repr(call.arguments)
        hints = repr(call.annotations) if call.annotations else ""
        key = (call.tool, text, hints, call.declared_tier, call.declared_target, call.cut_short)
        if (assessment := self._recent.get(key)) is None:
            files = WorkspaceScripts(self.workspace)
            assessment = self._older.get(key) or self._assess(call, files)
            # A script may be edited between two calls.
            if len(text) <= _CACHED_CHARS and not files.was_asked and call.scripts is None:
                if len(self._recent) >= _CACHED_CALLS:
                    self._older, self._recent = self._recent, {}
                self._recent[key] = assessment
        return assessment

    def safe_text(self, text: str, quoting: Any = None, tool: str = "") -> str:
        """Redact and shorten a text. `quoting` gives the arguments that the text may quote."""
        return self.safe_error(text, [] if quoting is None else [ToolCall(tool, quoting)])

    def safe_error(self, text: str, calls: list[ToolCall]) -> str:
        """Like `safe_text`, for a text that may quote the arguments of several calls."""
        try:
            # Cut after masking: half a secret no longer looks like one.
            masked = text[: 2 * MAX_ARGUMENT_CHARS]
            for call in calls:
                masked = self.redactor.derived(masked, call.arguments, call.tool)
            masked = masked if calls else self.redactor.text(masked)
        except Exception as error:
            logger().error("tierwatch could not redact a text (%s)", type(error).__name__)
            return omitted(text)
        return masked if len(masked) <= MAX_TEXT_CHARS else masked[:MAX_TEXT_CHARS] + "…"

    def safe_json(self, value: Any, tool: str = "") -> str:
        try:
            return self.redactor.arguments(value, MAX_ARGUMENT_CHARS, tool)
        except Exception as error:
            logger().error("tierwatch could not redact a value (%s)", type(error).__name__)
            return canonical_json(omitted(digest(value)))

    def _assess(self, call: ToolCall, files: WorkspaceScripts) -> Assessment:
        found, scripts, safe_scripts = self._classify_with_scripts(call, files)
        found = weigh_claim(found, call.declared_tier)
        guessed = self.assumed or found.basis.unclassified
        provisional = guessed and found.basis is not Basis.CLAIMED
        arguments = "" if call.arguments is None else self.safe_json(call.arguments, call.tool)
        quoting = call.arguments if may_hide_secrets(arguments) else None
        computed = placed(found.target, self.repository)
        named = named_target(
            placed(call.declared_target, self.repository), computed, call.arguments
        )
        attributes: dict[str, Any] = {
            names.OPERATION: "execute_tool",
            names.TOOL_NAME: call.tool,
            names.GEN_AI_TOOL_NAME: call.tool,
            names.RISK_TIER: str(found.risk_tier),
            names.TARGET: self.safe_text(named or computed, quoting, call.tool),
            names.BASIS: str(found.basis),
        }
        if call.arguments is not None:
            attributes[names.ARGUMENTS] = arguments
            attributes[names.ARGUMENTS_DIGEST] = arguments_digest(call.tool, call.arguments)
        encoded = encode_scripts(scripts)
        if scripts:
            is_same = safe_scripts == scripts
            attributes[names.SCRIPTS] = encoded if is_same else encode_scripts(safe_scripts)
        if was_altered(arguments) or safe_scripts != scripts:
            attributes[names.EFFECT_DIGESTS] = effect_digests(found)
            if amounts := self._amounts(call):
                attributes[names.AMOUNTS] = canonical_json(amounts)
        if named:
            attributes[names.TARGET_DIGEST] = digest(named)
        if self.repository and depends_on_repository(found):
            attributes[names.REPOSITORY] = self.repository
        if provisional:
            attributes[names.PROVISIONAL] = True
        if call.declared_tier:
            attributes[names.DECLARED_TIER] = str(call.declared_tier)
        if call.annotations:
            attributes[names.ANNOTATIONS] = self.safe_json(call.annotations)
        paths = carried_paths(call.tool, self.policy)
        return Assessment(found, provisional, attributes, paths, encoded)

    def _classify_with_scripts(
        self, call: ToolCall, files: WorkspaceScripts
    ) -> tuple[Classification, Scripts, Scripts]:
        """Also returns the scripts that the call would run, as read and as redacted."""
        if call.scripts is not None:
            saved = decode_scripts(call.scripts)
            return self._classify(call, saved), saved, saved
        found = self._classify(call, files)
        if not files.found:
            return found, {}, {}
        scripts, safe = {}, {}
        for name, script in files.found.items():
            safe_name, safe_script = self._redacted_script(name, script)
            safe[safe_name] = safe_script
            scripts[name] = script._replace(is_whole=safe_script.is_whole)
        if scripts != files.found:
            found = self._classify(call, scripts)
        if safe != scripts:
            found = without_script_secrets(found, scripts, self.redactor)
        return found, scripts, safe

    def _redact_script(self, name: ScriptName, script: Script) -> tuple[ScriptName, Script]:
        redacted = parsed_json(self.safe_json({"command": without_bodies(script.text)}, "bash"))
        text = str(redacted.get("command", "")) if isinstance(redacted, dict) else ""
        # The collector sees only the redacted text, and must come to the same tier.
        is_whole = script.is_whole and text == script.text
        safe = script._replace(text=text, path=self.safe_text(script.path), is_whole=is_whole)
        return ScriptName(*map(self.safe_text, name)), safe

    def _amounts(self, call: ToolCall) -> Any:
        """Every number that is safe to send, since the server's budgets may sum other arguments."""

        def may_send(key: str, item: Any) -> bool:
            kind, text = argument_kind(key), self.redactor.text
            if kind == "secret" or text(key) != key:
                return False
            # A number in a text may be a card, a phone number or a whole message.
            is_text = isinstance(parsed_json(item), str)
            return not is_text or (kind == "plain" and text(item) == item)

        paths = budgeted_paths(call.tool, self.policy)
        # Only the structure shows that the `value` of `set_secret` is no amount.
        masked = self.redactor.secrets_only.masked(call.arguments, call.tool)
        return with_amounts(numbers_in(masked, may_send), paths, call.arguments)

    def _classify(self, call: ToolCall, scripts: ScriptTexts) -> Classification:
        try:
            return self._classifier.classify(
                call.tool,
                call.arguments,
                annotations=call.annotations,
                environment=self.environment,
                workspace=self.workspace,
                cut_short=call.cut_short,
                scripts=scripts,
            )
        except Exception as error:
            # Log only the error's type, because its message may quote the arguments.
            reason = f"the classifier failed with {type(error).__name__}"
            logger().error("tierwatch treats a call of %s as unknown: %s", call.tool, reason)
            return Classification(Tier.T3, f"tool:{call.tool}", Basis.UNKNOWN, reason)
