"""Says what an operation of AWS, Azure or Google Cloud does, from the provider's own models.

An operation whose name starts with a verb such as `list` reads, and any other changes something.
`data/clouds/` holds the operations of which the models say otherwise, such as `get-credentials`.
`scripts/refresh_cloud_facts.py` writes those files.
"""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

from tierwatch.classifier.names import MAX_NAME_CHARS, words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import RuleTables
from tierwatch.classifier.shell.programs import PROGRAMS

_READING = {"get", "list", "describe", "show", "search", "head", "lookup", "query", "scan"}
_READING |= {"wait", "tail", "read", "exists", "check"}
_MAX_COMMAND_WORDS = 8
_SEPARATOR = lazy_regex(r"[-_. ]")
# The AWS CLI renames these services.
_CLI_NAMES = {"s3": "s3api", "config": "configservice", "codedeploy": "deploy"}
_MODEL_NAMES = {cli: model for model, cli in _CLI_NAMES.items()}


def effect_of_verb(operation: str) -> str:
    words = [word for word in words_of(operation) if word not in ("batch", "admin")]
    return "query" if words and words[0] in _READING else "operate"


def aws_effect(service: str, operation: str, flags: Collection[str] = ()) -> str:
    """The effect of an operation, spelled `GetObject`, `get_object` or `get-object`.

    `flags` are its parameters as the CLI spells them, such as `--with-decryption`.
    """
    program = PROGRAMS.get("aws")
    assert program
    command = _CLI_NAMES.get(service, service), "-".join(words_of(operation))
    kind = program.patterns.match(command, flags)[0].kind
    if kind == "sql":  # The statement is not given here, so it may write.
        return "db_write"
    return kind or aws_command([service, operation])[0]


def aws_command(operands: Sequence[str]) -> tuple[str, int]:
    """The effect of `aws SERVICE OPERATION`, and how many operands name the command."""
    service, operation = [*operands, "", ""][:2]
    return _fact("aws", _MODEL_NAMES.get(service, service), operation) or effect_of_verb(
        operation
    ), 2


def azure_command(operands: Sequence[str]) -> tuple[str, int]:
    """The Azure CLI takes names as flags, so the last word before them is the verb."""
    group, *rest = operands or [""]
    kind = _fact("azure", group, "".join(rest)) or effect_of_verb(rest[-1] if rest else "")
    return kind, min(len(operands), _MAX_COMMAND_WORDS)


def google_command(operands: Sequence[str]) -> tuple[str, int]:
    """The first verb decides, so that `gcloud functions call get-user` does not read."""
    start = 2 if operands and operands[0] in ("alpha", "beta", "preview") else 1
    for end, word in enumerate(operands[start:_MAX_COMMAND_WORDS], start + 1):
        if kind := _fact("google", "methods", word):
            return kind, end
        if effect_of_verb(word) == "query":
            return "query", end
    return "operate", min(len(operands), start + 2)


def _fact(cloud: str, service: str, operation: str) -> str:
    return (_facts(cloud).get(service) or {}).get(_key(operation), "")


@cache
def _facts(cloud: str) -> RuleTables[dict[str, str]]:
    return RuleTables(f"clouds/{cloud}.toml", _by_operation)


def _by_operation(_: str, table: dict[str, Any]) -> dict[str, str]:
    return {_key(name): kind for kind, names in table.items() for name in names.split()}


def _key(operation: str) -> str:
    return _SEPARATOR.sub("", operation[:MAX_NAME_CHARS]).lower()
