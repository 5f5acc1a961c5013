"""Rewrite the classifier's `data/clouds/` from the cloud providers' own service models.

The pinned sources are unpacked into a temporary folder and read as data. None of them is imported.
To refresh the facts, raise the versions in SOURCES, run this script and review the difference.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tierwatch.classifier.names import words_of
from tierwatch.classifier.rule_data import DATA
from tierwatch.classifier.shell.clouds import effect_of_verb

SOURCES = {
    "aws": {
        "botocore==1.45.11": "Amazon.com, Inc., Apache-2.0",
        "policy_sentry==0.15.2": "Salesforce.com, Inc., MIT",
    },
    "azure": {"azure-cli==2.91.0": "Microsoft Corporation, MIT"},
    "google": {"google-api-python-client==2.204.1": "Google LLC, Apache-2.0"},
}

# A field with one of these names holds a credential, whether or not its model marks it.
CREDENTIAL = re.compile(
    r"(password|passphrase|secret_(access_key|string|binary|key|token)|(client|shared)_secret"
    r"|private_key(_data|_base|_plaintext)?|(api|auth|stream|pre_shared|shared)_key|key_string"
    r"|(access|refresh|session|id|auth|authorization|bearer|identity)_token|auth_string"
    r"|(primary|secondary)_(key|connection_string)|signed_jwt)$"
)
# Models also mark prompts, addresses and page tokens as sensitive, so the name must agree.
SENSITIVE_CREDENTIAL = re.compile(
    r"(^|_)(secret|credentials?|plaintext|key_material)$|^((cli|web|join|issued|oauth)_)?token$"
)
# An operation with one of these names hands out a credential in a field with a plain name.
NAMED_FOR_CREDENTIAL = re.compile(
    r"^(get|create|generate)_(?!.*(upload|download|import|public|random|change|claim))(.*_)?"
    r"(token|credentials|login_url|sign_in_url|presigned_(domain|notebook_instance)_url|api_key)$"
)
# These are optional settings of a larger resource, so listing such resources is an ordinary read.
INCIDENTAL = {"basic_auth_credentials", "pre_co_password", "account_password", "auth_key"}
INCIDENTAL |= {"sync_session_token", "associated_transcripts_password"}
# AWS files some operations with these verbs under "Read", though they act or run others' code.
ACTING = {"apply", "assume", "chat", "complete", "create", "deliver", "invoke", "receive"}
ACTING |= {"request", "set", "subscribe"}
# Deeper fields are settings that share a shape with the request, and come back empty or masked.
MAX_FIELD_DEPTH = 2


class Fact(NamedTuple):
    service: str
    operation: str
    reads: bool
    returns_credential: bool

    @property
    def effect(self) -> str:
        if self.returns_credential:
            return "secret" if self.reads else "mint"
        return "query" if self.reads else "operate"


def snake(name: str) -> str:
    return "_".join(words_of(name))


def aws_facts(sources: Path) -> Iterator[Fact]:
    iam = json.loads((sources / "policy_sentry/shared/data/iam-definition.json").read_bytes())
    for folder in sorted((sources / "botocore/data").glob("*/")):
        model = json.loads(gzip.decompress(max(folder.glob("*/service-2.json.gz")).read_bytes()))
        names = *map(model["metadata"].get, ("signingName", "endpointPrefix")), folder.name
        privileges: dict[str, Any] = next((iam[n]["privileges"] for n in names if n in iam), {})
        for name, operation in model["operations"].items():
            level = privileges.get(name, {}).get("access_level")
            reads = aws_reads(name, operation, level)
            yield Fact(folder.name, name, reads, aws_returns_credential(operation, model["shapes"]))


def aws_reads(name: str, operation: dict[str, Any], level: str | None) -> bool:
    """The access level decides, unless the model and the verb both contradict it."""
    by_model = operation.get("readonly", False) or operation["http"]["method"] in ("GET", "HEAD")
    by_verb = effect_of_verb(name) == "query"
    if level is None:
        return by_model or by_verb
    if level in ("Read", "List"):
        return by_model or words_of(name)[0] not in ACTING
    return by_model and by_verb


def aws_returns_credential(operation: dict[str, Any], shapes: dict[str, Any]) -> bool:
    def holds_one(shape_name: str, field: str, depth: int, sensitive: bool) -> bool:
        shape = shapes[shape_name]
        sensitive = sensitive or shape.get("sensitive", False)
        if shape["type"] == "list":
            return holds_one(shape["member"]["shape"], field, depth, sensitive)
        if shape["type"] == "structure":
            deeper = depth + ("credential" not in field or depth > MAX_FIELD_DEPTH)
            return deeper <= MAX_FIELD_DEPTH and any(
                holds_one(member["shape"], snake(name), deeper, sensitive)
                for name, member in shape["members"].items()
            )
        if shape["type"] not in ("string", "blob") or "enum" in shape or field in INCIDENTAL:
            return False
        return bool(CREDENTIAL.search(field) or (sensitive and SENSITIVE_CREDENTIAL.search(field)))

    if "output" not in operation or not shapes[operation["output"]["shape"]]["members"]:
        return False
    named = NAMED_FOR_CREDENTIAL.search(snake(operation["name"]))
    return bool(named) or holds_one(operation["output"]["shape"], "", 0, False)


def azure_facts(sources: Path) -> Iterator[Fact]:
    """The commands that the Azure CLI generates from its REST specifications."""
    for path in sorted(sources.glob("azure/cli/command_modules/*/aaz/latest/**/_*.py")):
        text = path.read_text("utf-8")
        command = re.search(r'@register_command\(\s*"(\S+) ([^"]+)"', text)
        methods = set(re.findall(r'def method\(self\):\s*return "(\w+)"', text))
        if command and methods:
            words = command[2].split()
            reads = methods <= {"GET", "HEAD"} or effect_of_verb(words[-1]) == "query"
            # Azure returns secrets only from a POST. Other methods leave those fields empty.
            fields = re.findall(r"\.(\w+) = AAZStrType", text) if methods == {"POST"} else []
            yield Fact(command[1], ".".join(words), reads, any(map(CREDENTIAL.search, fields)))


def google_facts(sources: Path) -> Iterator[Fact]:
    """Method names, which `gcloud` takes as its verbs. Its groups do not follow the APIs' names."""
    uses: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    collections: set[str] = set()

    def visit(resource: dict[str, Any], schemas: dict[str, Any]) -> None:
        for name, method in resource.get("methods", {}).items():
            response = schemas.get(method.get("response", {}).get("$ref"), {})
            fields = response.get("properties", {}).items()
            names = [snake(field) for field, shape in fields if shape.get("type") == "string"]
            reads = method["httpMethod"] == "GET" or effect_of_verb(name) == "query"
            uses[name].append((reads, any(map(CREDENTIAL.search, names))))
        for name, inner in resource.get("resources", {}).items():
            collections.add(name)
            visit(inner, schemas)

    for path in sorted(sources.glob("googleapiclient/discovery_cache/documents/*.*.json")):
        text = path.read_text("utf-8")
        if "auth/cloud-platform" in text:
            document = json.loads(text)
            visit(document, document.get("schemas", {}))
    for name in sorted(filter(str.isalpha, uses.keys() - collections)):
        reads, credentials = zip(*uses[name], strict=True)
        yield Fact("methods", name, all(reads), 2 * sum(credentials) > len(credentials))


FACTS = {"aws": aws_facts, "azure": azure_facts, "google": google_facts}


def is_needed(cloud: str, fact: Fact) -> bool:
    """Whether the classifier needs this fact, beyond what the operation's verb says."""
    length = len(words_of(fact.operation))
    # In a `gcloud` command, a verb that writes must be known to tell it from the names after it.
    if cloud == "google" and fact.effect == "operate":
        return length <= 2
    # A lone word such as `access` or `render` may mean more to `gcloud` than it does to an API.
    if cloud == "google" and length == 1:
        return False
    return fact.effect != effect_of_verb(fact.operation.rpartition(".")[2])


def render(cloud: str, facts: list[Fact]) -> str:
    tables: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for fact in sorted(facts):
        tables[fact.service][fact.effect].append(fact.operation)
    lines = ["# Written by scripts/refresh_cloud_facts.py. Do not edit. The facts come from:"]
    lines += [f"#   {source} (© {credit})" for source, credit in SOURCES[cloud].items()]
    for service, table in tables.items():
        lines += ["", f"[{service}]"]
        for effect, operations in sorted(table.items()):
            text = textwrap.fill(" ".join(operations), 88, break_on_hyphens=False)
            lines.append(f'{effect} = """\n{text}\n"""' if "\n" in text else f'{effect} = "{text}"')
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sources", type=Path, help="a folder that already holds the sources")
    sources = parser.parse_args().sources
    with tempfile.TemporaryDirectory() as folder:
        if sources is None:
            sources = Path(folder)
            pins = [pin for pins in SOURCES.values() for pin in pins]
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile"]
            subprocess.run([*pip, "--only-binary=:all:", "--target", folder, *pins], check=True)
        for cloud, read in FACTS.items():
            facts = list(read(sources))
            if not facts:
                sys.exit(f"{sources} holds no models for {cloud}.")
            needed = [fact for fact in facts if is_needed(cloud, fact)]
            (DATA / "clouds" / f"{cloud}.toml").write_text(render(cloud, needed), "utf-8")
            print(f"{cloud}: kept {len(needed)} of {len(facts)} operations")


if __name__ == "__main__":
    main()
