import pytest

from tierwatch.classifier import Classifier
from tierwatch.classifier.secret_names import is_credential_variable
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


@pytest.mark.parametrize("name", ["FB_PAGE_TOKEN", "FIRST_PASSWORD", "TOKEN_PROD_ENV"])
def test_a_harmless_word_elsewhere_in_the_name_hides_no_credential(name):
    assert is_credential_variable(name)


@pytest.mark.parametrize("name", ["NEXT_PAGE_TOKEN", "list_next_token", "HAS_PASSWORD"])
def test_a_cursor_or_a_switch_is_no_credential(name):
    assert not is_credential_variable(name)
