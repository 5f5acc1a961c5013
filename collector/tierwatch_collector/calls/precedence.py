"""Says which span to believe when several spans report one call.

For example, a framework's span says that `bash` succeeded, and the library's span inside it says
that the call was blocked. The call is stored as blocked, because the library's row is higher in
`_OUTCOMES`. Frameworks often report a refused call as a success.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierwatch.conventions.sources import Source
from tierwatch.decision.checks.places import READ_SCRIPTS
from tierwatch.vocabulary import Basis, Outcome, Tier
from tierwatch_collector.calls.groups import any_in_group, best_in_group
from tierwatch_collector.common.columns import Columns, Mask, Rows, among, filled, mask, row_of

# These sources write a *decision span*: it tells of one moment in a call, and not the whole call.
DECISION_SOURCES = {Source.GATE, Source.INTENT, Source.PRE_HOOK, Source.HOST_LOG}
THIRD_PARTIES = {Source.FRAMEWORK, Source.HOST_LOG}
# The parts of tierwatch that stay with a call until it ends, such as the library and the proxy.
_OBSERVERS = set(Source) - DECISION_SOURCES - THIRD_PARTIES

# In both tables, a span gets the first row that fits it, and a higher row wins.
_TRUST = (_OBSERVERS, DECISION_SOURCES - THIRD_PARTIES, THIRD_PARTIES)
_OUTCOMES = (
    (_OBSERVERS, {Outcome.BLOCKED}),
    (_OBSERVERS, {Outcome.ERROR}),
    (_OBSERVERS, {Outcome.OK}),
    # Codex logs a call that its user refused as a failure too, so only a success is proof.
    ({Source.HOST_LOG}, {Outcome.OK}),
    ({Source.PRE_HOOK}, {Outcome.BLOCKED, Outcome.ERROR, Outcome.OK}),
    ({Source.GATE}, {Outcome.BLOCKED, Outcome.ERROR, Outcome.OK}),
    ({Source.HOST_LOG}, {Outcome.BLOCKED}),
    (set(Source), {Outcome.ERROR}),
    (set(Source), {Outcome.BLOCKED, Outcome.OK}),
    (set(Source), {Outcome.UNKNOWN}),
)
_SOURCES, _TIERS = pa.array(list(Source), pa.string()), pa.array(list(Tier), pa.string())


class Precedence:
    """`spans` are tool spans sorted by time, and `call` has the row of each span's head.

    Each method returns, for every span, the row of the span that wins in its call.
    """

    def __init__(self, spans: Columns, call: Rows) -> None:
        self._spans, self._call = spans, call
        self._source = row_of(spans["layer"], _SOURCES)
        self._trust = _rank([self._is_from(*sources) for sources in _TRUST])

    def best(self, *criteria: Rows | Mask) -> Rows:
        return best_in_group(self._call, *criteria)

    def for_classification(self) -> Rows:
        """The highest tier wins, among the spans that have the best evidence for their tier."""
        tier = row_of(self._spans["risk_tier"], _TIERS)
        has_arguments = filled(self._spans["arguments_digest"])
        classified = ~among(self._spans["basis"], [Basis.INFERRED, Basis.UNKNOWN])
        certain = classified & (has_arguments | (tier >= list(Tier).index(Tier.T3)))
        # A coding agent's log cuts arguments short, and does not say where the project is.
        is_logged = self._is_from(Source.HOST_LOG)
        eligible = ~(is_logged & any_in_group(self._call, has_arguments & ~is_logged))
        # A third party's span has only the names of the scripts that another span has read.
        has_read = mask(pc.ends_with(self._spans["effect_digests"], READ_SCRIPTS))
        if has_read.any():
            eligible &= has_read | ~(self._is_from(*THIRD_PARTIES) & self._same_call_as(has_read))
        return self.best(
            eligible, certain, certain | has_arguments, tier, has_arguments, self._trust
        )

    def for_outcome(self) -> Rows:
        # The gate and the hook may answer several times. Only the last answer of each counts.
        outdated = np.zeros(len(self._call), bool)
        for answers in map(self._is_from, (Source.GATE, Source.PRE_HOOK)):
            outdated |= answers & (self.best(answers) != np.arange(len(answers)))
        outcome = self._spans["outcome"]
        # Codex does not tell its hook that a command failed. Its log does.
        logged_failure = self._is_from(Source.HOST_LOG) & among(outcome, [Outcome.ERROR])
        seems_ok = self._is_from(Source.HOOK) & among(outcome, [Outcome.OK])
        outdated |= seems_ok & any_in_group(self._call, logged_failure)
        rows = [self._is_from(*sources) & among(outcome, stated) for sources, stated in _OUTCOMES]
        return self.best(_rank([row & ~outdated for row in rows]))

    def for_identity(self) -> Rows:
        # An MCP server knows its own name, but not the agent or the run that called it.
        is_head = self._call == np.arange(len(self._call))
        return self.best(self._trust, ~self._is_from(Source.MCP_SERVER), is_head)

    def for_value(self, column: pa.Array) -> Rows:
        """The most trusted span that has a value wins."""
        return self.best(filled(column) * self._trust)

    def _same_call_as(self, chosen: Mask) -> Mask:
        """The spans whose call has a chosen span with the very same arguments."""
        digests, best = self._spans["arguments_digest"], self.best(chosen)
        return chosen[best] & mask(pc.equal(digests, digests.take(best)))

    def _is_from(self, *sources: Source) -> Mask:
        return np.array([source in sources for source in Source])[self._source]


def _rank(rows: list[Mask]) -> Rows:
    """For each span, a number that is greater if it fits an earlier row. Zero if it fits none."""
    return np.select(rows, list(range(len(rows), 0, -1)))
