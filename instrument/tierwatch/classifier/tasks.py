"""Guesses what a script or a build target does from its name.

A harmless word never outweighs a risky one, since `test` in `deploy:test` may name an environment.
"""

from functools import cache, lru_cache
from itertools import pairwise

from tierwatch.classifier.effects import EFFECTS, T3, T4
from tierwatch.classifier.inference import effect_of_words, riskiest
from tierwatch.classifier.names import words_of
from tierwatch.classifier.regex import lazy_regex
from tierwatch.classifier.rule_data import word_lists, word_set

# Test runners find files by these names, and the rest of such a name is what is tested.
_TEST_FILE = lazy_regex(r"^test_|[._](test|spec)$")
# Here `release` and `push` name a document, a git hook or one of Gradle's build variants.
_NOT_AN_ACTION = lazy_regex(
    r"release(?=[:_-]notes)|(?<=pre[_-])push|(?<=[a-z])Release(?=UnitTest|Kotlin|Java|Sources)"
    r"|(?<=lint)Release$"
)
_DRY_RUN = lazy_regex(r"(?<!\bno )\bdry( ?run\b|$)")


@lru_cache(maxsize=1024)
def effect_of_task(name: str) -> str:
    """The effect that the name suggests, or "". Rake's `[arguments]` are not part of it."""
    name = name.partition("[")[0]
    words = words_of(_NOT_AN_ACTION.sub(" ", name.replace("e2e", "test")))
    is_compound = "and" in words or "then" in words
    if not is_compound and _DRY_RUN.search(" ".join(words)):
        return "plan"
    if words[:1] == ["run"] and words[1:]:
        words = words[1:]
    if not words:
        return ""
    if not is_compound and {"build", "assemble", "bundle"}.intersection(words):
        words = [word for word in words if word != "release"]
    leads = words[0] in word_set("tasks.toml", "leading") and not is_compound
    terms = [*words, *map("_".join, pairwise(words))]
    kinds = [_effects()[term] for term in terms if term in _effects()]
    if "local" in words:
        kinds = ["install" if kind == "publish" else kind for kind in kinds]
    risky = riskiest(*sorted(kind for kind in kinds if EFFECTS[kind].tier >= T3))
    if risky and EFFECTS[risky].tier >= T4:
        # The name `release:check` cannot tell whether it releases, so a person is asked.
        is_check = not is_compound and not {words[0], words[-1]}.isdisjoint(("check", "verify"))
        return "run" if is_check or _TEST_FILE.search(name) else risky
    if risky and not (leads and risky == "service"):
        return risky
    return _harmless_effect(words, leads=leads)


def _harmless_effect(words: list[str], *, leads: bool) -> str:
    """A harmless word counts unless a verb beside it changes something, as in `import:test`."""
    nouns = word_set("tasks.toml", "nouns")
    known = [word for at, word in enumerate(words) if not at or word not in nouns]
    kinds = [_effects()[word] for word in known if word in _effects()]
    kind = riskiest(*sorted(kind for kind in kinds if EFFECTS[kind].tier < T3))
    verb = kind and effect_of_words([word for word in words if word not in _effects()])
    if verb and EFFECTS[verb].tier >= (T4 if leads else T3):
        return "run"
    if "fix" in words or (leads and "update" in words):
        return "edit"
    return "check" if kind == "edit" and "check" in (words[0], words[-1]) else kind


@cache
def _effects() -> dict[str, str]:
    table = word_lists("tasks.toml")["effects"]
    return {word: kind for kind, words in table.items() for word in words.split()}
