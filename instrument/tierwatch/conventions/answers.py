"""Reads the answers to Vercel AI's `needsApproval` from the messages that a span records.

The tool's own span does not show the answer. The span around it has these messages:

    assistant   tool_call (id c1), tool_approval_request (approval a1, for call c1)
    tool        tool_approval_response (approval a1, approved)
"""

from collections.abc import Iterator
from typing import Any

from tierwatch.conventions.arguments import parse_json

# In both, the first is AI SDK 7's, and the second is AI SDK 6's.
VERCEL_SCOPES = ("gen_ai", "ai")
MESSAGES = ("gen_ai.input.messages", "ai.prompt")
ANSWER_PATTERN = "tool[_-]approval[_-]response"
_OTHER_SPELLING = {
    "approvalId": "approval_id",
    "toolCallId": "id",
    "tool_call_id": "id",
    "toolName": "name",
    "input": "arguments",
}


def approved_calls(text: str) -> Iterator[tuple[str, str, Any]]:
    """The id, tool and arguments of each call that got a yes since the model last spoke.

    An older answer is only history: its call has run, and a model may use the same id again.
    """
    calls, asked, answers = {}, {}, dict[str, bool]()
    for role, part in _parts(text):
        if role == "assistant":
            answers = {}
        match part:
            case {"type": "tool_call", "id": str(call), "name": str(tool), "arguments": arguments}:
                calls[call] = call, tool, arguments
            case {"type": "tool_approval_request", "approval_id": str(approval), "id": str(call)}:
                asked[approval] = calls.get(call)
            case {"type": "tool_approval_response", "approval_id": str(approval)}:
                answers[approval] = answers.get(approval, True) and part.get("approved") is True
    yield from filter(None, (asked.get(approval) for approval, yes in answers.items() if yes))


def _parts(text: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each part of each message, with its message's role, and in AI SDK 7's spelling."""
    messages = parse_json(text)
    if isinstance(messages, dict):
        messages = messages.get("messages") or messages.get("prompt")
    for message in _objects(messages):
        # A message that is plain text has one part, with nothing to read.
        for part in _objects(message.get("parts") or message.get("content")) or [{}]:
            spelled = {_OTHER_SPELLING.get(key, key): value for key, value in part.items()}
            yield message.get("role"), spelled | {"type": str(part.get("type")).replace("-", "_")}


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
