"""Times the commands that read a store, on 1 M spans and on ten times that.

python -m benchmarks.features [--keep DIR]

Each is a whole `tierwatch` process, from its start to its end, against a running server with one of
`large_store`'s stores. Lists are ten times as long on the larger store too. The CSV is what the
dashboard's button makes, in this process. A command that keeps pace with its input takes at most
ten times as long. The review is warm here: `queries` times a cold one.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import large_store
from benchmarks.figures import heading, milliseconds, ratios, show
from benchmarks.large_store import POLICY, SIZES, serving
from tests.support.server import Server
from tierwatch.api.client import Client
from tierwatch_dashboard.components.lists import as_csv

_PROPOSED = POLICY.replace(
    "rules:\n", 'rules:\n  - {command: "git commit*", tier: T4}\n  - {tool: run_sql, tier: T3}\n'
).replace("limit: 8.00", "limit: 7.00")
# A feature is repeated up to three times, while it has taken less than this.
_PATIENCE_MS = 4_000


class Features:
    """Each does its work, and checks that it was done."""

    def __init__(self, server: Server, spans: int, scratch: Path) -> None:
        self._server, self._spans, self._scratch = server, spans, scratch
        self._rows = spans // 1_000

    def _run(self, *arguments: object) -> list[str]:
        command = [sys.executable, "-m", "tierwatch_cli", *map(str, arguments)]
        command += ["--url", self._server.url]
        return subprocess.run(command, check=True, capture_output=True).stdout.decode().splitlines()

    def _answer(self, *arguments: object) -> dict:
        return json.loads(self._run(*arguments, "--json")[0])

    def backtest(self) -> None:
        (file := self._scratch / "proposed.yaml").write_text(_PROPOSED)
        result = self._answer("policy", "backtest", file, "--since", "30d")
        assert result["calls"] > self._spans / 10 and result["changed"] and result["budgets"]

    def suggest(self) -> None:
        assert len(self._answer("policy", "suggest")["tools"]) >= 500

    def verify_and_export(self) -> None:
        result = self._answer("verify", "--export", self._scratch / f"{self._spans}.trail")
        assert result["ok"] and result["calls"] > self._spans / 200

    def verify_the_export(self) -> None:
        assert self._answer("verify", "--file", self._scratch / f"{self._spans}.trail")["ok"]

    def review_in_four_formats(self) -> None:
        assert len(self._run("review", "--out", self._scratch / str(self._spans))) == 4

    def calls(self) -> None:
        assert len(self._run("calls", "--limit", self._rows)) == self._rows + 1

    def calls_as_json(self) -> None:
        assert len(self._run("calls", "--limit", self._rows, "--json")) == self._rows

    def calls_as_csv(self) -> None:
        content = as_csv(Client(self._server.client()).calls, self._rows)
        assert content.count(b"\r\n") > self._rows

    def alerts(self) -> None:
        assert len(self._run("alerts", "--limit", self._rows)) == self._rows + 1


FEATURES: dict[str, Callable[[Features], None]] = {
    "policy backtest of two rules and a budget, on 30 days": Features.backtest,
    "policy suggest, on everything": Features.suggest,
    "verify --export": Features.verify_and_export,
    "verify --file": Features.verify_the_export,
    "review --out": Features.review_in_four_formats,
    "calls, 1,000 and 10,000": Features.calls,
    "calls --json, 1,000 and 10,000": Features.calls_as_json,
    "calls as CSV, 1,000 and 10,000": Features.calls_as_csv,
    "alerts, 1,000 and 10,000": Features.alerts,
}


def main() -> None:
    with (
        large_store.stores(__doc__) as root,
        serving(root / "1m") as one,
        serving(root / "10m") as ten,
        tempfile.TemporaryDirectory() as scratch,
    ):
        usual = Features(one, SIZES["1m"], Path(scratch))
        tenfold = Features(ten, SIZES["10m"], Path(scratch))
        for each in (usual, tenfold):
            each.review_in_four_formats()
        for name, feature in FEATURES.items():
            small: list[float] = []
            large: list[float] = []
            while len(large) < 3 and sum(small + large) < _PATIENCE_MS:
                small += milliseconds(partial(feature, usual), 1)
                large += milliseconds(partial(feature, tenfold), 1)
            heading(name)
            show("on 1 M spans", small, "ms")
            show("on 10 M spans", large, "ms")
            show("longer", ratios(large, small), "times", at_most=10)


if __name__ == "__main__":
    main()
