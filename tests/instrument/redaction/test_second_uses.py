"""A secret that one part of a call gives away is masked in all its other parts too."""

import json
import shlex

import pytest

from tierwatch.redaction import MASK, Redactor

REDACTOR = Redactor()
SECRET = "Zk9fQ2mW7xLp"


def stored(arguments, tool="bash"):
    once = REDACTOR.arguments(arguments, 16_000, tool)
    assert REDACTOR.arguments(json.loads(once), 16_000, tool) == once
    return json.loads(once)


@pytest.mark.parametrize("secret", [SECRET, "hunter2", "correct-horse-battery", "48291377"])
@pytest.mark.parametrize(
    "command",
    [
        "mysql -p§ -e 'select 1'; ./migrate admin §",
        "./deploy § && export API_TOKEN=§",
        "PGPASSWORD=§ psql && curl https://a.example/§/x",
    ],
)
def test_a_second_use_in_a_command(command, secret):
    text, expected = (command.replace("§", each) for each in (secret, MASK))
    assert REDACTOR.text(text) == stored({"command": text})["command"] == expected


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("sign_up", {"password": SECRET, "again": SECRET}),
        ("sign_up", {"password": f"two words {SECRET}", "again": f"two words {SECRET}"}),
        ("fetch", {"token": f"{SECRET}/+", "url": f"https://a.example/{SECRET}%2F%2B"}),
        ("bash", {"command": ["./run", SECRET], "env": {"API_KEY": SECRET}}),
        ("bash", {"command": f"cat > a.env <<'E'\nTOKEN={SECRET}\nE\n./run {SECRET}"}),
        ("set_secret", json.dumps({"name": "a", "value": SECRET})),
        ("set_env", {"key": "DB_PASS", "val": SECRET}),
        ("browse", {"step": json.dumps({"selector": "#password", "value": SECRET})}),
        ("call_tool", {"name": "set_secret", "arguments": {"name": "a", "value": SECRET}}),
        ("log_in", {"密码": SECRET, "Passwort": SECRET}),
    ],
)
def test_no_field_keeps_the_secret(tool, arguments):
    assert SECRET not in json.dumps([stored(arguments, tool), REDACTOR.masked(arguments, tool)])


@pytest.mark.parametrize(
    "command",
    [
        "PASSWORD=postgres psql -U postgres",
        "PASSWORD=prod-db dropdb prod-db",
        "PASSWORD='rm -rf /srv/Data1'; rm -rf /srv/Data1",
        "PASSWORD=/srv/data/customers; rm -rf /srv/data/customers",
    ],
)
def test_calling_it_a_password_hides_no_command_or_name(command):
    assert stored({"command": command})["command"].endswith(command[-10:])
    assert stored({"password": command, "command": command})["command"].endswith(command[-10:])


@pytest.mark.parametrize("word", [shlex.quote("it'Zk9"), 'ab"Zk9"', '"ab"Zk9', r"'ab'\''Zk9'"])
def test_a_secret_that_is_quoted_in_parts(word):
    assert REDACTOR.text(f"PASSWORD={word} ./run; ls") == f"PASSWORD={MASK} ./run; ls"


@pytest.mark.parametrize(
    "command",
    [
        "twine upload -u __token__ -p § dist/*",
        "az sql server create -u kim -p §",
        "poetry config pypi-token.pypi §",
        "poetry config http-basic.ours kim §",
        "cargo login §",
        "ngrok config add-authtoken §",
        "dotnet nuget push a.nupkg -k §",
        "redis-server --requirepass §",
        "mc alias set s3 https://a.example kim §",
        "ipmitool -U kim -P § power off",
        "net user kim § /add",
        "useradd -p § kim",
        "security unlock-keychain -p § build.keychain",
        "vault operator unseal §",
        "lftp -u kim,§ a.example",
        'os.getenv(key="API_KEY", default="§")',
        'ftplib.FTP("a.example", "kim", "§")',
        "define('DB_PASSWORD', '§');",
        "jdbc:oracle:thin:scott/§@db:1521",
        "Contraseña: §",
        'echo "db:5432:orders:kim:§" > ~/.pgpass',
        "echo § > ~/.vault-token",
    ],
)
def test_more_places_for_a_secret(command):
    assert REDACTOR.text(command.replace("§", SECRET)) == command.replace("§", MASK)
