"""What the hook says to its host. It never says `allow`, so it grants nothing."""

import json
from typing import NamedTuple

from tierwatch.hooks.hosts import BEFORE

# Status 0 with no output leaves the call to the host's own permission rules.
NO_OBJECTION, BLOCK = 0, 2


class Reply(NamedTuple):
    status: int = NO_OBJECTION
    # This goes to standard error. With BLOCK, the model reads it.
    message: str = ""
    # This is JSON, for standard output.
    output: str = ""


def refuse(reason: str) -> Reply:
    return Reply(BLOCK, reason)


def ask_at_prompt(question: str) -> Reply:
    """Only for Claude Code. Codex runs a call that gets this reply."""
    return _decision("ask", question)


def refuse_and_tell_user(reason: str, notice: str) -> Reply:
    """The model reads the reason. Only the user sees the notice."""
    return _decision("deny", reason, systemMessage=f"tierwatch: {notice}")


def _decision(decision: str, reason: str, **more: str) -> Reply:
    specific = {
        "hookEventName": BEFORE,
        "permissionDecision": decision,
        "permissionDecisionReason": f"tierwatch: {reason}",
    }
    return Reply(output=json.dumps({"hookSpecificOutput": specific, **more}))
