import pytest

from tierwatch.classifier import Classifier
from tierwatch.redaction import Redactor


def tier_of_printing(variable):
    return Classifier().classify("bash", {"command": f"echo ${variable}"}).risk_tier


@pytest.mark.parametrize(
    "variable",
    ["STRIPE_KEY", "MYSQL_PWD", "DB_PASS_PROD", "SEED_PHRASE", "DATABASE_URL", "SENTRY_DSN"],
)
def test_printing_a_credential_or_a_connection_string_is_forbidden(variable):
    assert tier_of_printing(variable) == "T5"


@pytest.mark.parametrize("variable", ["PWD", "OLDPWD", "TOKEN_URL", "DATABASE_URL_FILE"])
def test_printing_another_variable_is_a_read(variable):
    assert tier_of_printing(variable) == "T0"


def test_pwd_in_a_connection_string_is_still_masked():
    assert Redactor().text("UID=sa;PWD=hunter2;") == "UID=sa;PWD=[REDACTED];"
