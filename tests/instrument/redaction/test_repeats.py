"""An error that repeats a secret or a body from the arguments is stored without it."""

import html
import json
import shlex
import subprocess
from urllib.parse import quote, quote_plus

import pydantic
import pytest

from tierwatch.redaction import MASK, Redactor, omitted

REDACTOR = Redactor()
SPELLINGS = [str, repr, ascii, json.dumps, quote, quote_plus, html.escape, shlex.quote, str.upper]
BODY = 'Dear Kim,\nthe "quarterly" figures are confidential until Monday.\nRegards, Åsa'


@pytest.mark.parametrize("spell", [*SPELLINGS, lambda text: json.dumps(repr(text))])
@pytest.mark.parametrize(
    "secret", ["hunter2", "x7!", "p@ss/w:rd", 'it\'s "a\\b" <c>', "pässwörd\n2", "!#%&*+", 4821]
)
def test_a_secret_is_masked_however_it_is_escaped(secret, spell):
    clean = REDACTOR.derived(f"Refused {spell(str(secret))} for kim", {"password": secret})
    assert [word.strip("'\"\\") for word in clean.split()] == ["Refused", MASK, "for", "kim"]


@pytest.mark.parametrize(
    ("arguments", "error", "expected"),
    [
        ({"password": "a"}, "'a' is not a valid value", "'§' is not a valid value"),
        ({"password": "test"}, "test fails the latest tests", "§ fails the latest tests"),
        ({"password": "not-a-real-one"}, "not a real user", "not a real user"),
        ({"password": "password123"}, "bad password", "bad password"),
        ({"password": "app", "database": "app"}, "db:app", "db:app"),
        ({"token": "abcd1234efgh5678"}, "bad abcd...5678, Retrying...", "bad §...§, Retrying..."),
        ({"token": "abcd1234efgh5678"}, "near cd1234efgh", "near §"),
        ({"headers": {"Authorization": "Bearer k3y"}}, "k3y is unknown", "§ is unknown"),
        ({"url": "postgres://app:p%40ss@db"}, "p@ss is wrong", "§ is wrong"),
        ({"command": ["mysql", "-pa b"]}, "İİ 'a b' is wrong", "İİ '§' is wrong"),
        ({"content": "PASSWORD=hunter2"}, "hunter2 is weak", "§ is weak"),
        ({"selector": "#password", "value": "hunter2"}, "typed hunter2", "typed §"),
    ],
)
def test_only_the_secret_leaves_an_error(arguments, error, expected):
    assert REDACTOR.derived(error, arguments) == expected.replace("§", MASK)


def test_real_errors_lose_their_secrets():
    class Login(pydantic.BaseModel):
        user: int
        password: str = pydantic.Field(max_length=3)

    secret = "Zq" * 40
    with pytest.raises(pydantic.ValidationError) as refused:
        Login(password=secret)
    for error in (refused.value, subprocess.CalledProcessError(1, ["mysql", f"-p{secret}"])):
        assert "Zq" not in REDACTOR.text(str(error))
    assert "at most 3 characters" in REDACTOR.derived(str(refused.value), {"password": secret})


@pytest.mark.parametrize("spell", SPELLINGS)
@pytest.mark.parametrize("part", [BODY, BODY.splitlines()[1], BODY[:20] + "..." + BODY[-20:]])
def test_a_repeated_body_is_omitted(part, spell):
    clean = REDACTOR.derived(f"Not found: {spell(part)} (code 7)", {"old_string": BODY})
    assert clean.startswith("Not found: ")
    assert clean.endswith(" (code 7)")
    assert not [word for word in ("kim", "quart", "confid", "regards") if word in clean.lower()]
    assert REDACTOR.derived(clean, {"old_string": omitted(BODY)}) == clean


def test_a_heredoc_that_an_error_repeats_is_omitted():
    command = f"cat > a.txt <<'EOF'\n{BODY}\nEOF"
    assert REDACTOR.derived(command, {"command": command}) == command.replace(BODY, omitted(BODY))


def test_a_body_takes_nothing_from_a_target_or_a_reason():
    command = "git push --force origin main"
    arguments = {"command": command, "description": f"Run {command} in /srv/acme/site/checkout/a"}
    for text in (f"`{command}` rewrites history", "file:/srv/acme/site/checkout/a"):
        assert REDACTOR.derived(text, arguments) == text
