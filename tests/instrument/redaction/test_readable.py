"""What a call puts at stake stays readable, and a weak password in the same place does not."""

import json

import pytest

from tests.secrets_catalog import ARGUMENT_SECRET, CALLS
from tierwatch.redaction import MASK, Redactor, omitted

REDACTOR = Redactor()


def stored(tool, arguments):
    once = REDACTOR.arguments(arguments, 4096, tool=tool)
    assert REDACTOR.arguments(json.loads(once), 4096, tool=tool) == once
    return json.loads(once)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("delete_secret", {"secret": "prod-db"}),
        ("mcp__vault__delete", {"secrets": ["prod-db", "projects/12/secrets/STRIPE_KEY"]}),
        ("rotate_secret", {"secret": "s3-backup"}),
        ("bash", {"command": "gcloud secrets versions destroy 3 --secret=prod-db"}),
        ("bash", {"command": "vaultctl delete --secret prod-db"}),
        ("bash", {"command": "docker build --secret id=npm,src=.npmrc ."}),
        ("bash", {"command": ["gcloud", "secrets", "versions", "access", "--secret=prod-db"]}),
        ("bash", {"command": "gcloud", "args": ["secrets", "versions", "--secret", "prod-db"]}),
        ("transfer", {"token": "USDC", "token_amount": 250, "value": "250"}),
        ("transfer_token", {"token": "0x" + "aB12" * 10, "value": 3}),
        ("swap", {"from_token": "stETH", "tokenOut": "PEPE"}),
        ("bash", {"command": "wallet send --token USDC --token-amount 5"}),
        ("execute", {"text": "DROP TABLE users"}),
        ("mcp__warehouse__execute_job", {"query": {"text": "delete from users"}}),
        ("run_in_terminal", {"text": "rm -rf build"}),
        ("bash", {"command": "diff --git a b\n npm publish"}),
        ("call", {"target": "token-contract", "type": "token_transfer", "value": 5}),
        ("browser_fill", {"selector": "#city", "value": "Oslo"}),
        ("set_variable", {"name": "SECRET_NAME", "value": "prod-db"}),
    ],
)
def test_what_is_at_stake_is_stored(tool, arguments):
    assert stored(tool, arguments) == REDACTOR.masked(arguments, tool=tool) == arguments
    assert REDACTOR.derived("secret:prod-db USDC", arguments, tool=tool) == "secret:prod-db USDC"


@pytest.mark.parametrize(
    "text",
    [
        "Wrong token: use the staging one",
        "Wrong token: switch to staging",
        "Wrong password: ask Kim for it",
        "Token: use the staging one",
        "invalid token: expired",
        "Bad credentials: please rotate them",
        "curl https://store.example/news?appid=730",
        "echo ${API_TOKEN:+set} ${API_TOKEN:0:4} ${API_TOKEN:-} ${PORT:-8080}",
        "os.getenv('REGION', 'eu-west-1')",
        "echo 'rm -rf build' | sh -s -- --password-stdin",
        "sudo -S sh <<< 'rm -rf build'",
        "ssh host \"TOKEN='$(reboot)' ./run\"",
        "Command '['mysql', '-u', 'root', 'orders']' returned 1",
    ],
)
def test_prose_and_commands_stay(text):
    assert REDACTOR.text(text) == text


@pytest.mark.parametrize("weak", ["hunter2", "swordfish", "prod-db"])
@pytest.mark.parametrize(
    "text",
    [
        "password: §",
        "Wrong password: § was refused",
        "token: §",
        "./serve --secret=§",
        "docker run app --secret §",
        "gcloud sql users create kim --password=§",
    ],
)
def test_a_weak_password_in_text_is_masked(text, weak):
    assert REDACTOR.text(text.replace("§", weak)) == text.replace("§", MASK)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("", {"secret": "hunter2"}),
        ("set_secret", {"secret": "hunter2"}),
        ("set_secret", {"name": "db", "secret": "hunter2", "content_type": "text"}),
        ("rotate_secret", {"name": "db", "secret": "hunter2"}),
        ("verify_secret", {"secret": "hunter2"}),
        ("get_user_by_secret", {"secret": "hunter2"}),
        ("delete_webhook", {"secret": "hunter2"}),
        ("delete_secret", {"password": "hunter2"}),
        ("transfer", {"token": "hunter2", "amount": 5}),
        ("login", {"password": "$hunter"}),
        ("send", {"note": "The password is hunter2"}),
    ],
)
def test_a_weak_password_in_arguments_is_masked(tool, arguments):
    assert "hunter" not in f"{stored(tool, arguments)} {REDACTOR.masked(arguments, tool=tool)}"


@pytest.mark.parametrize(("tool", "arguments"), CALLS, ids=range(len(CALLS)))
def test_the_tool_gives_a_secret_away(tool, arguments):
    assert ARGUMENT_SECRET not in f"{stored(tool, arguments)} {REDACTOR.masked(arguments, tool)}"


def test_a_secret_that_is_set_keeps_its_name():
    assert stored("set_secret", {"secret": "db", "value": "a"}) == {"secret": "db", "value": MASK}


@pytest.mark.parametrize("tool", ["send_message", "run_translation"])
def test_prose_that_starts_like_sql_is_a_body(tool):
    assert stored(tool, {"text": "Drop by at six"}) == {"text": omitted("Drop by at six")}


def test_a_patch_that_a_shell_only_applies_is_a_body():
    patch = "*** Begin Patch\n*** Add File: a\n{}\n*** End Patch"
    assert stored("shell", {"command": ["apply_patch", patch.format("+a")]}) == {
        "command": ["apply_patch", patch.format(omitted("+a"))]
    }
