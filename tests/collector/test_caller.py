"""How the names of tokens, people and groups compare."""

import pytest

from tierwatch.api.tokens import TokenGrant
from tierwatch_collector.auth.caller import Caller, Role

KIM = Caller.for_person("kim.lee@example.com", Role.APPROVER, "klee", frozenset({"sre"}))


def token(name, role=Role.APPROVER, people_sign_in=True, **bound):
    grant = TokenGrant(name=name, role=role, **bound)
    return Caller.for_token(grant, people_sign_in=people_sign_in)


def test_the_policy_names_a_person_by_address_or_group_and_never_by_login():
    entries = ["Kim.Lee@example.com", "group:sre", "group:SRE", "sre", "klee", "kim.lee", ""]
    assert list(filter(KIM.is_named, entries)) == ["Kim.Lee@example.com", "group:sre"]
    assert not Caller().is_named("")


@pytest.mark.parametrize("name", ["kim.lee@example.com", "group:sre", "token:group:sre"])
def test_a_token_cannot_pass_for_a_person_a_group_or_another_token(name):
    assert token(name).name == f"token:{name}"
    assert not token(name).is_named(name)
    assert token(name).is_named(f"token:{name}")
    assert token(name, Role.AGENT).agent == name


def test_with_no_provider_a_token_may_have_an_address_as_its_name():
    assert token("kim@example.com", people_sign_in=False).is_named("kim@example.com")


def test_aliases_hold_each_name_that_a_call_may_give_for_its_user():
    assert KIM.aliases == {"kim.lee@example.com", "kim.lee", "klee"}
    assert token("phone", user="kim@example.com").aliases == {"phone", "kim@example.com", "kim"}
    assert "kim@example.com" in token("kim@example.com").aliases
