"""What the application's own back end may see of a span.

The collector redacts every span again under the server's policy, and hides names such as the
user's. A copy does not pass through the collector, so that is done here.
"""

import functools
import json
from typing import Any

from tierwatch.conventions import attributes as names
from tierwatch.decision.assessor import Assessor
from tierwatch.decision.context import Policies
from tierwatch.policy.model import Policy
from tierwatch.pseudonyms import pseudonym

# All other `tierwatch.` attributes are for the collector alone. Some are made from true values.
_SHARED = frozenset(
    (
        *(names.SOURCE, names.OUTCOME, names.BASIS, names.DECLARED_TIER, names.PROVISIONAL),
        *(names.DECISION, names.REFUSAL_CODE, names.REFUSAL_REASON, names.ATTESTED),
        *(names.REPOSITORY, names.REQUEST_ID, names.RUN_STATE, names.RUN_MISSING_EVIDENCE),
    )
)
_IDENTITIES = frozenset(
    (names.USER, names.AGENT_RUN_ID, names.REQUEST_ID, names.TOOL_CALL_ID, names.REPOSITORY)
)
_TEXTS = frozenset((names.TARGET, names.REFUSAL_REASON, names.RUN_MISSING_EVIDENCE))
_CONTENT = frozenset((names.ARGUMENTS, names.RESULT))


def copied_attributes(attributes: dict[str, Any], policies: Policies) -> dict[str, Any]:
    """Arguments and results are left out while the server's rules for redaction are unknown."""
    servers, copied = _servers(policies), {}
    for key, value in attributes.items():
        if key.startswith("tierwatch.") and key not in _SHARED:
            continue
        if key in _IDENTITIES:
            value = _identity(_identity(value, policies.ours), servers)
        elif key in _TEXTS:
            value = copied_text(value, policies)
        elif key in _CONTENT and servers is not policies.ours:
            if not policies.know_server:
                continue
            value = _content(value, attributes.get(names.TOOL_NAME, ""), servers)
        copied[key] = encodable(value) if isinstance(value, str) else value
    return copied


def copied_text(text: str, policies: Policies) -> str:
    """`text` has been redacted under the agent's own policy."""
    servers = _servers(policies)
    return text if servers is policies.ours else servers.safe_text(text)


def encodable(text: str) -> str:
    """One lone surrogate would fail the whole batch in a stock exporter."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _servers(policies: Policies) -> Assessor:
    return policies.servers if policies.servers and policies.know_server else _cautious()


@functools.cache
def _cautious() -> Assessor:
    return Assessor(Policy.model_validate({"redaction": {"mask_personal_data": True}}))


@functools.lru_cache(256)
def _identity(name: str, assessor: Assessor) -> str:
    return name if assessor.safe_text(name) == name else pseudonym(name)


def _content(text: str, tool: str, assessor: Assessor) -> str:
    try:
        return assessor.safe_json(json.loads(text), tool)
    except ValueError:
        return assessor.safe_text(text)
