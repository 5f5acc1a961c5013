import json
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tierwatch.policy.loader import PolicyError, load_policy, policy_files
from tierwatch.policy.model import Policy, policy_version

EXAMPLE = Path(__file__).with_name("example.yaml")
MANIFEST = {"aos_compliant": "v0.1", "permitted_output_paths": ["out/"], "oracle_paths": ["evals/"]}
ENTRY = "server_id: tracker\ntools:\n  admin.users.list: {tier: T0}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **other_files):
        for name, content in other_files.items():
            (tmp_path / name).write_text(content)
        (tmp_path / "policy.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_policy(tmp_path / "policy.yaml")

    return load


@pytest.fixture
def problems(load, tmp_path):
    def problems(text, **other_files):
        with pytest.raises(PolicyError) as caught:
            load(text, **other_files)
        return str(caught.value).replace(f"{tmp_path}/", "").split("\n")

    return problems


def test_the_example_loads_and_survives_json():
    policy = load_policy(EXAMPLE)
    assert policy.tool_policy == Policy().tool_policy
    assert policy.rules[2].when["amount"].gt == 100
    assert [budget.window for budget in policy.budgets[:4:3]] == [timedelta(minutes=1), "day"]
    assert Policy.model_validate_json(policy.model_dump_json()) == policy


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_how_it_was_saved_does_not_change_the_version(load, encoding):
    saved = f"---\n{EXAMPLE.read_text()}---\n".replace("\n", "\r\n").encode(encoding)
    assert policy_version(load(saved)) == policy_version(load_policy(EXAMPLE))


def test_lone_files_load_as_they_are(load):
    assert load("default: ALLOW").tool_policy.default == "allow"
    assert load("tool_policy: {default: allow}").tool_policy.default == "allow"
    assert load(ENTRY).catalog[0].tools["admin.users.list"].tier == "T0"
    assert load(json.dumps(MANIFEST, indent="\t")).zones.oracle_paths == ("evals/",)


@pytest.mark.parametrize("manifest", ["manifest: m", "zones: {manifest: m}"])
def test_other_files_are_pulled_in(load, tmp_path, manifest):
    policy = load(f"catalog: [e]\n{manifest}", e=ENTRY, m=json.dumps(MANIFEST))
    assert policy.catalog[0].server_id == "tracker"
    assert policy.zones.permitted_output_paths == ("out/",)
    assert [file.name for file in policy_files(tmp_path / "policy.yaml")] == [
        "policy.yaml",
        "e",
        "m",
    ]


def test_a_missing_file_is_reported_and_watched(problems, tmp_path):
    assert problems("catalog: [e]") == ["policy.yaml:1: catalog entry 1: there is no file e"]
    assert tmp_path / "e" in policy_files(tmp_path / "policy.yaml")


def test_every_problem_is_listed_with_its_own_file_and_line(problems):
    text = """\
rules:
  - tool: drop_table
    whne: {target: "db:prod*"}
    tier: T5
  - {tool: [], tier: T5}
budgets: [{name: burst, measure: calls, limt: 3}]
catalog: [e]
"""
    assert problems(text, e=f"{ENTRY}onwer: kim") == [
        "e:4: catalog entry 1 (tracker): unknown key `onwer`. Did you mean `owner`?",
        "policy.yaml:3: rule 1: unknown key `whne`. Did you mean `when`?",
        "policy.yaml:5: rule 2 > tool: the list is empty, so it would match nothing",
        "policy.yaml:6: budget 1 (burst): unknown key `limt`. Did you mean `limit`?",
    ]


def test_a_value_is_read_as_what_its_key_needs(load):
    policy = load("""
tool_policy: {accept_attested: on}
rules: [{tool: [no, 1e3, 7.00], tier: t4, when: {a: 1e3, b: true, c: 007, d: "5", e: {eq: 2}}}]
budgets: [{name: 2027, measure: cost, warn: 7.00, limit: 1e3}]
""")
    assert policy.tool_policy.accept_attested is True
    assert policy.rules[0].tool == ("no", "1e3", "7.00")
    *plain, comparison = policy.rules[0].when.values()
    assert (plain, comparison.eq) == ([1000, True, ("007",), ("5",)], 2)
    assert (policy.budgets[0].name, policy.budgets[0].limit) == ("2027", 1000)
    assert Policy.model_validate_json(policy.model_dump_json()) == policy


def test_anchors_and_merges_work(load):
    policy = load("agents:\n  a: &a {max_tier: T1, network: []}\n  b: {<<: *a, max_tier: T2}")
    assert (policy.agents["b"].max_tier, policy.agents["b"].network) == ("T2", ())


@pytest.mark.parametrize("text", ["{}", "timezone: UTC\nrules:\n  # - {tool: a, tier: T1}"])
def test_saying_nothing_gives_the_defaults(load, text):
    assert load(text) == Policy()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
MISTAKES = {
    "given twice, first on line 1": "rules: []\nrules: []",
    "a tier is given twice": "tiers: {T1: {approval: auto}, t1: {approval: forbidden}}",
    "not tabs": "rules:\n\t- tool: a",
    "quotes around a pattern": "rules: [{tool: *_all, tier: T4}]",
    "200,000 values": BOMB,
    "alias that holds itself": "rules: &a [*a]",
    "nested more than": "[" * 100 + "]" * 100,
    "second document": "rules: []\n---\nbudgets: []",
    "YAML tag": "rules: [{tool: !not a, tier: T4}]",
    "UTF-8": "# café".encode("latin-1"),
    "special space": "rules: [{tool: a\u00a0, tier: T4}]",
    "curly quote": "rules: [{tool: \u201ca\u201d, tier: T4}]",
    "expected keys and values": "- a",
    "max_tier: has no value": "agents:\n  a:\n    max_tier:",
    "no is ambiguous": "rules: [{tool: a, tier: T4, when: {dry_run: no}}]",
    "Did you mean `gte`": "rules: [{tool: a, tier: T4, when: {n: {gteq: 1}}}]",
    "a comparison needs": "rules: [{tool: a, tier: T4, when: {n: {}}}]",
    "`tier` is missing": "rules: [{tool: a}]",
    "rule 2: never applies": "rules: [{tool: 'a*', tier: T1}, {tool: ab, tier: T5}]",
    "as a list": "rules:\n- tool: a, b\n  tier: T5",
    "nobody can approve": "rules: [{tool: a, tier: T5, approval: auto}]",
    "already has an entry": "catalog: [{server_id: a}, {server_id: a}]",
    "tools: the list is empty": "server_id: a\ntools: {}",
    "without its server": "server_id: a\ntools: {mcp.a.b: {tier: T1}}",
    "not one host": "agents: {a: {network: ['https://a.example']}}",
    "not day, month or a duration": "budgets: [{name: a, measure: calls, window: 5, limit: 1}]",
    "RE2": "redaction: {patterns: ['(?=a)']}",
}


@pytest.mark.parametrize("expected", MISTAKES)
def test_a_mistake_is_named(problems, expected):
    [problem] = problems(MISTAKES[expected])
    assert problem.startswith("policy.yaml")
    assert expected in problem


LINES = EXAMPLE.read_text().splitlines()


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, len(LINES) - 1), st.integers(0, 80), st.text(":-[]{},&*?~ a1", max_size=3))
def test_a_slip_of_the_hand_loads_or_is_explained(tmp_path_factory, number, column, typed):
    line = LINES[number][:column] + typed + LINES[number][column + 2 :]
    path = tmp_path_factory.mktemp("slip") / "policy.yaml"
    path.write_text("\n".join([*LINES[:number], line, *LINES[number + 1 :]]))
    try:
        policy = load_policy(path)
    except PolicyError as error:
        assert all(problem.line for problem in error.problems)
    else:
        assert Policy.model_validate_json(policy.model_dump_json()) == policy


def test_split_accents_and_letter_case_change_nothing_outside_quotes(tmp_path):
    (file := tmp_path / "policy.yaml").write_text(
        "agents: {cafe\u0301: {operations: [FS.Read]}}\n"
        "zones: {oracle_paths: [e\u0301/, 'e\u0301/']}"
    )
    policy = load_policy(file)
    assert policy.agents["caf\u00e9"].operations == ("fs.read",)
    assert policy.zones.oracle_paths == ("\u00e9/", "e\u0301/")
