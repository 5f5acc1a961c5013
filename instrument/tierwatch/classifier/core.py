"""The classifier's entry point: judge a call by the shipped rules, then apply the policy."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tierwatch.classifier.bookkeeping import is_bookkeeping
from tierwatch.classifier.files import to_posix
from tierwatch.classifier.findings import Findings, fingerprint
from tierwatch.classifier.names import MAX_NAME_CHARS, canonical_tool_name, split_tool_name
from tierwatch.classifier.overrides import Overrides
from tierwatch.classifier.production import DEFAULT_MARKS, Production
from tierwatch.classifier.readers import ToolContext
from tierwatch.classifier.result import Classification
from tierwatch.classifier.tools import depends_on_missing_end, judge
from tierwatch.vocabulary import Basis

if TYPE_CHECKING:
    from tierwatch.classifier.script_texts import ScriptTexts
    from tierwatch.policy.model import Policy


class Classifier:
    """Gives calls their tiers under one policy. Threads may share it."""

    def __init__(self, policy: Policy | None = None) -> None:
        self._policy = policy
        self._production = Production(policy.production if policy else DEFAULT_MARKS)
        self._overridden = bool(policy and (policy.rules or policy.catalog or policy.personal_data))

    def classify(
        self,
        tool: str,
        arguments: Any = None,
        *,
        server: str | None = None,
        annotations: Mapping[str, Any] | None = None,
        environment: str = "",
        workspace: str = "",
        cut_short: bool = False,
        in_project: bool = False,
        scripts: ScriptTexts | None = None,
    ) -> Classification:
        """Judge one call. `arguments` is parsed JSON, or None if they were not recorded.

        `cut_short` says that their end is missing: the last value is partial, and more may follow.
        `in_project` says that the agent works in some project, even if no `workspace` is given.
        `scripts` has the text of the scripts and recipes in the workspace that the call may run.
        """
        name, server, tool = _names(tool[:MAX_NAME_CHARS], server)
        found = Findings(self._production, environment, to_posix(workspace).rstrip("/"))
        # An MCP server may run its commands in another folder, or on another machine.
        found.scripts = scripts if workspace and not server else None
        found.project_is_unknown = in_project and not workspace
        overrides = for_command = None
        if self._policy and self._overridden:
            # An MCP tool's rules may name it with or without its server.
            rules = [
                (position, rule)
                for position, rule in enumerate(self._policy.rules)
                if (not rule.tool or rule.tool.match(name) or rule.tool.match(tool))
                and (not rule.environment or rule.environment.match(environment))
            ]
            overrides = Overrides(self._policy, rules, found, arguments, cut_short)
            if any(rule.command for _, rule in rules):
                for_command = overrides.for_command
        if not isinstance(arguments, (dict, str)) and isinstance(arguments, Mapping):
            arguments = dict(arguments)
        call = ToolContext(found, for_command, name, server, tool, arguments, f"`{name}`", judge)
        if is_harmless := is_bookkeeping(name, arguments):
            found.add("calc", f"tool:{name}", call.subject)
        else:
            _run_guarded(call, judge, call, annotations or {})
        if cut_short and not is_harmless and depends_on_missing_end(call):
            why, code = "was cut short by its sender", fingerprint(arguments)
            found.unknown(found.target(), call.subject, why, code)
            # A rule for commands outranks later rules, and the missing end may have met it.
            found.parts[-1].rule = overrides.first_command_rule() if overrides else None
        if overrides is None:
            return found.result()
        _run_guarded(call, overrides.for_tool, name, server, tool)
        return found.result(overrides.approval())


@lru_cache(maxsize=4096)
def _names(tool: str, server: str | None) -> tuple[str, str, str]:
    name = canonical_tool_name(tool, server)
    return name, *split_tool_name(name, server)


def _run_guarded(call: ToolContext, step: Callable[..., None], *arguments: Any) -> None:
    """If reading a call raises, give the call a cautious tier and do not raise to the caller."""
    try:
        step(*arguments)
    except Exception:
        call.found.add("unread", f"tool:{call.name}", call.subject, Basis.UNKNOWN)
