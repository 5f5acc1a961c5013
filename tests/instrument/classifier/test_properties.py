import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.instrument.classifier.cases import COMMANDS, classify, shell, verdict
from tierwatch.classifier.shell.programs import PROGRAMS

quick = settings(derandomize=True, deadline=None, database=None, max_examples=300)

commands = st.sampled_from([command for _, command in COMMANDS])
well_formed = commands.filter(lambda command: "valid shell" not in shell(command).reason).filter(
    lambda command: "unclosed" not in command
)
simple = well_formed.filter(lambda command: not set(command) & set("\n;|&<>$`()#=\\"))
PREFIXES = (
    *("sudo -u app", "env X=1", "X=1", "timeout -s KILL 5", "nohup", "setsid", "nice -n 5", "time"),
    *("flock a.lock", "command", "exec", "uv run", "npx -y", "docker exec web", "stdbuf -oL"),
    *("kubectl exec pod --", "poetry run", "strace -f"),
)
SHELLS = ("sh -c", "bash -lc", "eval", "ssh web", "su -c", "watch", "sh <<<")
FRAMES = ("(\n{}\n)", "{{\n{}\n}}", "echo $({}\n)", "if true; then\n{}\nfi", "f() {{\n{}\n}}")
NOISE = st.sampled_from(
    [
        *" \n;&|()<>'\"\\$`{}#=*~",
        *("<<", "$(", "${", "$((", "[[", "]]", ";;", "--", "-c", "-e", "-i", "-o", "-x", "-f"),
        *("case", "in", "esac", "for", "do", "function", "-exec", ":::", "a", "/", "a:b", "a=b"),
    ]
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["command", "path", "sql", "url", "code", "action", "repo", "args"]),
            inner,
        )
    ),
    max_leaves=6,
)


def was_read(result):
    """An exception inside the classifier comes out as a call that could not be read."""
    return "to read in full" not in result.reason


def tier(command):
    return shell(command).risk_tier


@quick
@given(simple, st.lists(st.sampled_from(PREFIXES), min_size=1, max_size=3))
def test_a_prefix_never_lowers_the_tier(command, prefixes):
    assert tier(" ".join([*prefixes, command])) >= tier(command)


@quick
@given(commands, st.lists(st.sampled_from(SHELLS), min_size=1, max_size=3))
def test_another_shell_never_lowers_the_tier(command, shells):
    wrapped = command
    for outer in shells:
        wrapped = f"{outer} {shlex.quote(wrapped)}"
    assert tier(wrapped) >= tier(command)


@pytest.mark.parametrize("outer", SHELLS)
def test_no_listed_command_is_lowered_by_another_shell(outer):
    assert [c for _, c in COMMANDS if tier(f"{outer} {shlex.quote(c)}") < tier(c)] == []


@quick
@given(well_formed, st.sampled_from(FRAMES))
def test_a_compound_statement_never_lowers_the_tier(command, frame):
    assert tier(frame.format(command)) >= tier(command)


@quick
@given(simple, st.sampled_from([shlex.quote, lambda word: f"''{shlex.quote(word)}\"\""]))
def test_quoting_keeps_the_tier(command, quote):
    assert tier(" ".join(map(quote, shlex.split(command)))) == tier(command)


@quick
@given(commands, st.lists(NOISE).map("".join) | commands)
def test_appending_never_lowers_the_tier(command, more):
    if tier(command) > "T3" or not shell(command).basis.unclassified:
        assert tier(f"{command}\n{more}") >= tier(command)


@quick
@given(st.lists(NOISE, max_size=30).map("".join) | st.text())
def test_no_text_crashes(text):
    for tool in ("bash", "python", "run_sql", "fetch", "write_file", "apply_patch", text):
        result = classify(tool, text)
        assert was_read(result)
        assert max(len(result.target), len(result.reason)) <= 200


@quick
@given(st.sampled_from(["bash", "python", "sql", "http", "Read", "apply_patch", "x"]), json_values)
def test_no_json_crashes(tool, arguments):
    assert was_read(classify(tool, arguments))


@settings(quick, max_examples=12)
@given(st.lists(NOISE, max_size=5))
def test_no_program_crashes_on_odd_arguments(words):
    for name in PROGRAMS.names:
        assert was_read(classify("bash", [*name.split(":"), *words])), name


@pytest.mark.parametrize("unit", [" ", "\n", "true; ", "echo x\n", "# note\n", "a=1 "])
@pytest.mark.parametrize("size", [100_000, 1_100_000])
@pytest.mark.parametrize(("command", "expected"), [("npm publish", "T4"), ("cat .env", "T5")])
def test_padding_hides_nothing(unit, size, command, expected):
    padding = unit * (size // len(unit))
    assert verdict(shell(f"{padding}\n{command}")) == expected
    assert verdict(shell(f"{command}\n{padding}")) == expected


@pytest.mark.parametrize("unit", ["$(", "(", '"${', "sudo ", "eval ", "a|", ")", "cat <<a\n`"])
def test_past_a_limit_a_call_is_unknown_and_needs_its_own_approval(unit):
    assert verdict(shell(unit * 50_000)) == "T4?"


def test_oversized_code_and_sql_hide_nothing():
    assert verdict(classify("python", "x = 1\n" * 200_000)) == "T4?"
    padded = " " * 1_000_000 + "delete from a"
    assert verdict(classify("run_sql", {"sql": padded, "database": "prod"})) == "T5"


def test_a_value_that_python_will_not_print_raises_nothing():
    assert verdict(classify("bash", ["echo", 10**5000])) == "T4?"


def test_threads_get_the_same_results():
    texts = [command for _, command in COMMANDS]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(shell, texts)) == list(map(shell, texts))


def test_a_shell_call_loads_no_heavy_library():
    code = (
        "import sys; from tierwatch.classifier import Classifier;"
        "Classifier().classify('bash', 'git push');"
        "print(sys.modules.keys() & {'pydantic', 'opentelemetry', 'sqlglot', 'yaml'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
