"""Each YAML, JSON and CSV block is read by the code that would read it as a file."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from tests.docs.pages import ROOT, blocks
from tierwatch.evals.cases import load_cases
from tierwatch.evals.expectations import check_expectations
from tierwatch.policy.loader import load_policy
from tierwatch.policy.model import Policy
from tierwatch.policy.schema import policy_schema
from tierwatch_cli.importing.plan import Defaults, plan_import
from tierwatch_collector.sign_in.settings import load_sign_in

SCHEMA = json.loads(policy_schema())


def test_the_published_schema_is_current():
    remedy = "run: tierwatch policy schema > docs/policy.schema.json"
    assert json.loads((ROOT / "docs/policy.schema.json").read_text()) == SCHEMA, remedy


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_each_yaml_block_is_a_policy_or_its_tests_or_cases(block, tmp_path, monkeypatch):
    (file := tmp_path / "block.yaml").write_text(block.text)
    content = yaml.safe_load(block.text)
    if isinstance(content, list):
        assert load_cases(file)
    elif "issuer" in content:
        monkeypatch.setenv("OIDC_CLIENT_SECRET", "any")
        assert load_sign_in(file).roles
    elif "tests" in content:
        assert list(check_expectations(file, Policy()))
    else:
        assert load_policy(file).model_fields_set
        Draft202012Validator(SCHEMA).validate(content)


@pytest.mark.parametrize("block", blocks("json"), ids=str)
def test_each_json_block_parses_and_a_manifest_loads(block, tmp_path):
    (file := tmp_path / "block.json").write_text(block.text)
    assert "aos_compliant" not in json.loads(block.text) or load_policy(file).zones


@pytest.mark.parametrize("block", blocks("jsonl", "csv"), ids=str)
def test_each_file_of_calls_can_be_imported(block, tmp_path):
    (file := tmp_path / "block").write_text(block.text)
    plan = plan_import(file, Defaults())
    assert plan.spans and not any(note.startswith("ignored") for note in plan.notes)
