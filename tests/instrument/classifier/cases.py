from pathlib import Path

from tierwatch.classifier import Classifier

classify = Classifier().classify

_files = sorted(Path(__file__).parent.glob("*.txt"))
_lines = [line for file in _files for line in file.read_text("utf-8").splitlines()]
COMMANDS = [tuple(line.replace("⏎", "\n").split(" ", 1)) for line in _lines if line.startswith("T")]


def shell(command, **context):
    return classify("bash", {"command": command}, **context)


def verdict(result):
    """The tier, with a `?` when the call is unclassified."""
    return result.risk_tier + "?" * result.basis.unclassified
