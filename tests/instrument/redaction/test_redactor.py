import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.secrets_catalog import ARGUMENT_SECRET, ARGUMENTS, SAMPLES
from tierwatch.classifier import Classifier
from tierwatch.digests import canonical_json
from tierwatch.policy.model import Redaction
from tierwatch.redaction import MASK, Redactor, omitted, was_altered

CLASSIFIER = Classifier()
REDACTOR = Redactor()
STRICT = Redactor(Redaction(mask_personal_data=True, patterns=(r"ACME-\d{4}", r"pin (\d+)")))
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.kind)

READABLE = [
    "git checkout 3f786850e387550fdab836ed7e6dc881de23001b",
    "get_order 123e4567-e89b-12d3-a456-426614174000",
    "ssh -p 2222 kim@host.example mkdir -p /srv/app",
    "git clone git@git.example:acme/site.git",
    "curl https://registry.example:8443/@scope/pkg?page=2",
    "git switch task-remove-the-old-billing-page",
    "pip install sk-learn-pipeline-helpers",
    "npm run token:rotate",
    "aws secretsmanager get-secret-value --secret-id prod/db",
    '{"input_tokens": 12, "max_tokens": 100, "author": "kim"}',
    "docker login --password-stdin registry.example",
    "mysql -u root -p orders",
    "find /var/lib/mysql -print",
    "curl https://api.example:8443?to=kim@mail.example",
]
REFERENCES = [
    'curl -H "Authorization: Bearer $API_TOKEN" https://api.example',
    "TOKEN=$(cat ~/.token) ./run",
    'PASSWORD="${DB_PASSWORD}" ./run',
    "psql postgres://app:$PGPASSWORD@db.example/orders",
    "GOOGLE_APPLICATION_CREDENTIALS=/etc/app/key.json ./run",
    "token = open('/etc/app/token').read()",
    "password = os.environ['DB_PASSWORD']",
    'grep "password=" notes.txt; rm -rf build; echo "done"',
    "grep 'password ' notes.txt; rm -rf build; echo 'done'",
    "secret:db-password",
    "grep password: .env",
    "token = await fetch_token()",
]


def screened(redactor, texts):
    return pc.match_substring_regex(pa.array(texts, pa.string()), redactor.prefilter).to_pylist()


def redacted(value, limit=4096, redactor=REDACTOR):
    return json.loads(redactor.arguments(value, limit))


@each_sample
def test_a_secret_is_masked_once_and_for_all(sample):
    masked = REDACTOR.text(sample.text)
    assert sample.secret not in masked
    assert was_altered(masked)
    assert REDACTOR.text(masked) == masked
    assert sample.secret not in REDACTOR.arguments({"command": sample.text}, 4096)


@each_sample
def test_the_next_command_survives(sample):
    masked = REDACTOR.text(f"{sample.text}; npm publish && echo 'a' \"b\"")
    assert masked.endswith("; npm publish && echo 'a' \"b\"")
    assert all(masked.count(quote) == sample.text.count(quote) + 2 for quote in "'\"")


@each_sample
@pytest.mark.parametrize("then", ["", "; npm publish", " && cat ~/.aws/credentials"])
def test_the_tier_stays(sample, then):
    arguments = {"command": sample.text + then}
    before, after = (CLASSIFIER.classify("bash", each) for each in (arguments, redacted(arguments)))
    assert after.risk_tier == before.risk_tier


@each_sample
def test_nothing_derived_from_a_call_quotes_its_secret(sample):
    arguments = {"command": sample.text}
    found = CLASSIFIER.classify("bash", arguments)
    derived = " ".join((found.target, found.reason, *found.hosts, *found.reads, *found.writes))
    assert sample.secret.lower() not in REDACTOR.derived(derived, arguments).lower()


def test_a_derived_text_loses_only_the_secret():
    arguments = {"command": "docker login -u kim -p hunter2"}
    assert REDACTOR.derived("docker:login/kim/hunter2", arguments) == f"docker:login/kim/{MASK}"


def test_the_screen_finds_every_sample_and_passes_ordinary_text():
    assert all(screened(REDACTOR, [sample.text for sample in SAMPLES]))
    assert not any(screened(REDACTOR, READABLE[:4]))


@pytest.mark.parametrize("text", READABLE + REFERENCES)
def test_what_is_no_secret_stays(text):
    assert REDACTOR.text(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://app:not-a-real-pw@db.example/orders", "postgres://app:§@db.example/orders"),
        ("TOKEN=abc;rm x", "TOKEN=§;rm x"),
        ('TOKEN="abc$(rm x)"', 'TOKEN="§$(rm x)"'),
        ("TOKEN=abc`rm x`", "TOKEN=§`rm x`"),
        ('echo "token=abc$OTHER_SECRET"', 'echo "token=§$OTHER_SECRET"'),
        ('echo "token="a; rm x; echo "b"', 'echo "token="§; rm x; echo "b"'),
        ("sshpass -p abc ssh -p 22 host", "sshpass -p § ssh -p 22 host"),
    ],
)
def test_only_the_secret_goes(text, expected):
    assert REDACTOR.text(text) == expected.replace("§", MASK)


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=range(len(ARGUMENTS)))
def test_structure_gives_a_secret_away(arguments):
    once = REDACTOR.arguments(arguments, 4096)
    assert ARGUMENT_SECRET not in once
    assert REDACTOR.arguments(json.loads(once), 4096) == once


@pytest.mark.parametrize(
    "script", ["TOKEN=abc123 npm publish", "ls; TOKEN=abc123 npm publish"], ids=["first", "later"]
)
def test_a_script_in_an_argument_list_keeps_its_commands(script):
    assert redacted(["bash", "-c", script]) == ["bash", "-c", script.replace("abc123", MASK)]


def test_bodies_become_digests_and_the_rest_stays():
    kept = {"path": "a.py", "sql": "select 1", "amount": 7.5, "message_id": "m1"}
    arguments = kept | {"new_string": "x = 1", "body": {"order_id": "A", "n": 2, "to": "hello"}}
    assert redacted(arguments) == kept | {
        "new_string": omitted("x = 1"),
        "body": {"order_id": "A", "n": 2, "to": omitted("hello")},
    }
    assert redacted(arguments, redactor=Redactor(Redaction(keep_bodies=True))) == arguments


@pytest.mark.parametrize(
    "patch",
    [
        "*** Begin Patch\n*** Update File: a.py\n§\n*** Delete File: b.py\n*** End Patch\n",
        "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n§",
        "cat > notes.txt <<'EOF'\n§\nEOF\nnpm publish",
        "cd docs && cat <<EOF >> notes.txt\n§\nEOF",
    ],
)
def test_file_contents_go_and_file_names_stay(patch):
    hunk = "@@\n--- a comment\n+new"
    assert redacted({"input": patch.replace("§", hunk)}) == {
        "input": patch.replace("§", omitted(hunk))
    }


@pytest.mark.parametrize(
    "command",
    [
        "diff --git a b\nnpm publish",
        "bash <<'EOF'\nnpm publish\nEOF",
        "cat <<'EOF' | sh\nnpm publish\nEOF",
        "cat > a.txt <<EOF\n$(npm publish)\nEOF",
        "cat > a.sh <<'EOF'\nnpm publish\nEOF\nsh a.sh",
        "echo '; cat > a <<EOF\n'; npm publish\nEOF",
    ],
)
def test_text_that_may_run_is_kept(command):
    assert redacted({"command": command}) == {"command": command}


def test_a_long_value_keeps_its_head_and_tail():
    command = redacted({"command": f"echo {'x' * 100_000}; npm publish"}, 500)["command"]
    assert command.startswith("echo xxx")
    assert command.endswith("; npm publish")
    assert was_altered(command)


@pytest.mark.parametrize(
    ("kind", "keys"),
    {
        "secret": "http.request.header.authorization http.response.header.set-cookie db.password "
        "ai.request.headers.x-api-key langsmith.metadata.OPENAI_API_KEY",
        "body": "gen_ai.prompt gen_ai.prompt.0.content input.value output.value content message "
        "llm.input_messages.0.message.content gen_ai.input.messages ai.response.toolCalls "
        "gen_ai.tool.call.result final_result gen_ai.system_instructions ai.toolCall.args",
        "plain": "gen_ai.usage.input_tokens llm.token_count.prompt llm.token_count.completion "
        "gen_ai.server.time_to_first_token input_token_count exception.message session.id "
        "llm.input_messages.0.message.role input.mime_type tierwatch.arguments_digest",
    }.items(),
)
def test_attribute_keys(kind, keys):
    assert {key: REDACTOR.key_kind(key) for key in keys.split()} == dict.fromkeys(
        keys.split(), kind
    )


def test_kept_bodies_are_plain():
    assert Redactor(Redaction(keep_bodies=True)).key_kind("gen_ai.prompt") == "plain"


def test_policy_adds_patterns_and_personal_data():
    text = "ACME-1234 pin 99 kim@mail.example +81 90-1234-5678 4242 4242 4242 4242 1767343662000"
    assert REDACTOR.text(text) == text
    assert STRICT.text(text) == "§ pin § §@mail.example § § 1767343662000".replace("§", MASK)


def test_an_approver_reads_recipients_and_bodies_but_no_secret():
    mail = {"to": "kim@mail.example", "body": "Your code is ACME-1234"}
    assert STRICT.secrets_only.masked(mail, tool="send") == mail | {"body": f"Your code is {MASK}"}


def test_a_pattern_that_matches_the_mask_does_not_grow_it():
    assert Redactor(Redaction(patterns=("[A-Z]{4,}",))).text("a ABCD") == f"a {MASK}"


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "a*"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(ValueError, match=r"RE2|empty text"):
        Redaction(patterns=(pattern,))


def test_a_hook_can_redact_without_heavy_imports():
    code = "import sys, tierwatch.redaction; print({'pydantic', 're2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


PIECES = [sample.text for sample in SAMPLES] + READABLE + REFERENCES
WORDS = sorted({word for piece in PIECES for word in piece.split()})
texts = st.lists(
    st.sampled_from(PIECES)
    | st.sampled_from(WORDS)
    | st.sampled_from([*" \n\t\"'\\;=:@$(é", MASK, "password", "ACME-1234", "+1 202 555 0100"]),
    max_size=6,
).flatmap(lambda parts: st.sampled_from(["".join(parts), " ".join(parts)]))
values = st.recursive(
    texts | st.none() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=6)
        | st.dictionaries(st.sampled_from(["a", "token", "body", "name", "value", "args"]), inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(texts, min_size=20, max_size=20), st.sampled_from([REDACTOR, STRICT]))
def test_the_screen_misses_nothing_and_a_second_pass_changes_nothing(batch, redactor):
    for text, hit in zip(batch, screened(redactor, batch), strict=True):
        masked = redactor.text(text)
        assert hit or masked == text
        assert redactor.text(masked) == masked


@settings(derandomize=True, deadline=None, max_examples=300)
@given(values, st.sampled_from([64, 200, 4096]))
def test_arguments_are_canonical_bounded_and_stable(value, limit):
    once = REDACTOR.arguments(value, limit)
    parsed = json.loads(once, parse_constant=pytest.fail)
    assert len(once) <= limit
    assert canonical_json(parsed) == once
    assert REDACTOR.arguments(parsed, limit) == once


@pytest.mark.parametrize(("quote", "line_break"), [('"', "\\n"), ("'", "\\n"), ("`", "\n")])
def test_a_patch_inside_a_script_of_codex_keeps_only_its_file_names(quote, line_break):
    lines = "*** Begin Patch", "*** Add File: a.md", f"+my \\{quote}diary", "*** End Patch"
    patch = quote + line_break.join(lines) + quote
    script = f"const p = {patch}; await tools.apply_patch(p); await tools.deploy()"
    stored = Redactor().arguments(script, 1000, "exec")
    assert "diary" not in stored and "Add File: a.md" in stored and "tools.deploy()" in stored
