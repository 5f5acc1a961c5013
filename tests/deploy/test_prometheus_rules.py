import re
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "deploy" / "prometheus"


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
@pytest.mark.parametrize(
    "check", ["check config prometheus.yml", "test rules tierwatch.rules.test.yml"]
)
def test_promtool_passes(check, tmp_path):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tierwatch-token").write_text("tw_made-up")
    result = subprocess.run(
        ["promtool", *check.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_server_has_every_metric_that_the_rules_use(server):
    used = set(re.findall(r"tierwatch_\w+", (FOLDER / "tierwatch.rules.yml").read_text()))
    served = re.findall(r"# TYPE (\w+)", server.client().request("GET", "/metrics").decode())
    assert used and used <= set(served)
