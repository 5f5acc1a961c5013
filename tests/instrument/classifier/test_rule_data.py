import tomllib
from collections import Counter

import pytest

from tierwatch.classifier import readers
from tierwatch.classifier.effects import EFFECTS
from tierwatch.classifier.production import DEFAULT_MARKS
from tierwatch.classifier.result import Axes
from tierwatch.classifier.rule_data import DATA, Patterns, word_lists
from tierwatch.classifier.shell import session
from tierwatch.classifier.shell.programs import PROGRAMS
from tierwatch.classifier.tools import SERVERS, TOOLS
from tierwatch.policy.model import Policy


def test_the_index_finds_each_program_once():
    files = [tomllib.loads(path.read_text("utf-8")) for path in DATA.glob("programs/*.toml")]
    counts = Counter(name for tables in files for header in tables for name in header.split())
    assert counts == dict.fromkeys(PROGRAMS.names, 1)


def test_programs_name_only_real_effects_and_readers():
    programs = list(map(PROGRAMS.get, PROGRAMS.names))
    named = {kind for p in programs for kind in (*p.patterns.kinds, p.default, p.alone, p.also)}
    assert named - {"", *EFFECTS, *session.READERS} == set()


def test_every_subcommand_table_can_be_reached():
    first_names = {PROGRAMS.get(name).name for name in PROGRAMS.names}
    for name in PROGRAMS.names:
        parents = {name[:at] for at, letter in enumerate(name) if at and letter == ":"}
        # A flag's table, such as `bun:-e`, is found by the name that was typed.
        assert not parents or parents & (PROGRAMS.names if ":-" in name else first_names), name


def test_tools_and_words_name_only_real_effects_and_readers():
    named = {kind for book in (TOOLS, SERVERS) for n in book.names for kind in book.get(n).kinds}
    assert named - {*EFFECTS, *readers.READERS} == set()
    words = word_lists("words.toml")
    guessed = {*words["verbs"], *words["nouns_as_verbs"], *word_lists("tasks.toml")["effects"]}
    guessed |= {rule["effect"] for rule in words["combinations"]}
    assert guessed - {*EFFECTS, *words["plain"]} == set()


@pytest.mark.parametrize("name", EFFECTS)
def test_axes_agree_with_the_tier(name):
    effect = EFFECTS[name]
    risky = sum(value != safest for value, safest in zip(effect.axes, Axes(), strict=True))
    assert risky < 2 or effect.tier >= "T3"
    assert effect.axes.externality == "internal" or effect.tier >= "T4"
    assert effect.axes.confidentiality == "ordinary" or effect.tier == "T5"
    assert "net.post" not in effect.operations or effect.tier >= "T3"


def test_the_longest_pattern_wins_and_then_the_riskiest():
    def match(*words):
        pattern, consumed = patterns.match(*words)
        return pattern.kind, consumed

    patterns = Patterns({"read": "a b, ... list", "edit": "a", "destroy": "... delete, a b -f"})
    assert match(["a", "b"]) == ("read", 2)
    assert match(["a", "b"], ["-f"]) == ("destroy", 2)
    assert match(["x", "delete", "list"]) == ("destroy", 2)
    assert match(["x"]) == ("", 0)


def test_no_policy_marks_production_as_the_default_policy_does():
    assert Policy().production == DEFAULT_MARKS
