"""Signing in to the API, against a real OpenID Connect provider."""

from datetime import timedelta

import pytest

from tests.support.identity_provider import IdentityProvider, answer_of, session_of
from tests.support.server import JUSTIFICATION, eventually
from tests.support.spans import bash_span
from tierwatch.api.transport import ApiError
from tierwatch_collector.common.errors import Unauthenticated

pytestmark = pytest.mark.slow

PUBLISH = "bash", {"command": "npm publish"}
RECHECK = timedelta(minutes=5, seconds=1)


@pytest.fixture(scope="module")
def _provider(tmp_path_factory):
    with IdentityProvider(tmp_path_factory.mktemp("idp"), "https://tierwatch.example") as running:
        yield running


@pytest.fixture
def provider(_provider):
    _provider.behave()
    _provider.set_person("klee", "staff", "leads", email="Kim.Lee@example.com")
    _provider.set_person("sam", "staff")
    return _provider


@pytest.fixture
def company(start_server, provider):
    return start_server(sign_in=provider.settings_file())


def refusal(request, *arguments):
    with pytest.raises(ApiError) as caught:
        request(*arguments)
    return f"{caught.value.status} {caught.value.message}"


def role(server, token):
    try:
        return server.get("/api/v1/status", token)["token_role"]
    except ApiError as error:
        return f"{error.status} {error.message}"


def approve(server, approval_id, token, **fields):
    consent = JUSTIFICATION | {"expiry": ""} | fields
    return server.post(f"/api/v1/approvals/{approval_id}/approve", consent, token)


def session_entries(server):
    return [
        (e["kind"], e["actor"]) for e in server.ledger_entries() if e["kind"].startswith("session.")
    ]


def test_a_person_approves_with_their_strongest_role_and_the_ledger_names_them(company, provider):
    kim, sam = session_of(company, provider, "klee"), session_of(company, provider, "sam")
    asked = company.request_approval("bot", "run", *PUBLISH)

    assert refusal(approve, company, asked, sam).startswith("403 sam@example.com is signed in as")
    assert approve(company, asked, kim)["decided_by"] == "kim.lee@example.com"
    assert [e["actor"] for e in company.ledger_entries() if e["kind"] == "approval.approved"] == [
        "kim.lee@example.com"
    ]


def test_nobody_approves_a_call_made_under_their_login_or_address(company, provider):
    kim = session_of(company, provider, "klee")
    for user in ("klee", "KIM.LEE@example.com", "kim.lee"):
        asked = company.request_approval("bot", user, *PUBLISH, user=user)
        assert "may not approve a request made by them" in refusal(approve, company, asked, kim)

    # A request may name no user, and the call that follows it may.
    granted = approve(company, company.request_approval("bot", "late", *PUBLISH), kim)
    cited = {"approval_id": granted["approval_id"], "user.id": "klee"}
    company.send(bash_span("npm publish", agent="bot", run="late", more=cited))
    assert [call["approval_verdict"] for call in company.calls(agent_run_id="late")] == [
        "self_approved"
    ]


def test_neither_an_admin_nor_a_token_can_pass_for_another_person(company, provider):
    provider.set_person("ada", "platform")
    ada, asked = session_of(company, provider, "ada"), company.request_approval("b", "r", *PUBLISH)
    assert refusal(lambda: approve(company, asked, ada, decided_by="sam")).startswith("403")
    assert company.approve(asked, by="sam@example.com")["decided_by"] == "token:sam@example.com"


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"id_token_claims": {"aud": "another-application"}}, "'aud'"),
        ({"id_token_claims": {"iss": "https://other.example"}}, "'iss'"),
        ({"id_token_claims": {"nonce": "of another sign-in"}}, "'nonce'"),
        ({"id_token_claims": {"exp": 1_700_000_000}}, "expired"),
        ({"wrong_key": True}, "signature"),
    ],
    ids=str,
)
def test_a_wrong_id_token_is_refused(company, provider, fault, named):
    provider.behave(**fault)
    said = refusal(session_of, company, provider, "klee")
    assert said.startswith("403") and named in said
    assert session_entries(company) == []
    assert company.get("/api/v1/health")["problems"] == []


@pytest.mark.parametrize(
    ("groups", "claims", "expected"),
    [
        (["sales"], {}, "403 eve@example.com is in no group that has a role here"),
        ([], {}, "the claim 'groups' names no group"),
        (["leads"], {"email_verified": False}, "has not verified the address"),
        (["leads"], {"email": "group:leads"}, "gave no e-mail address"),
    ],
)
def test_a_person_needs_a_role_and_a_verified_address(company, provider, groups, claims, expected):
    provider.set_person("eve", *groups, **claims)
    assert expected in refusal(session_of, company, provider, "eve")


def test_an_answer_works_once_for_its_own_attempt_and_for_ten_minutes(company, provider):
    def finish(answer):
        return company.post("/api/v1/sign-in/finish", answer)["token"]

    first, second, third, late = (answer_of(company, provider, "klee") for _ in range(4))
    assert "another sign-in" in refusal(finish, first | {"attempt": second["attempt"]})
    assert "invalid_grant" in refusal(finish, second | {"code": third["code"]})
    assert "did not start here" in refusal(finish, first | {"attempt": "made up é"})
    kim = finish(first)
    assert "already used" in refusal(finish, first)
    assert refusal(finish, first | {"code": "x" * 20_000}).startswith("413")

    provider.set_person("klee", "audit", email="kim.lee@example.com")
    company.advance(timedelta(minutes=11))
    assert "took too long" in refusal(finish, late)
    # The replay did not cost the first session its standing at the provider.
    eventually(lambda: role(company, kim) == "auditor")


def test_a_session_outlives_a_restart_but_not_its_lifetime_or_a_sign_out(company, provider):
    laptop, phone = (session_of(company, provider, "klee") for _ in range(2))
    company.post("/api/v1/sign-out", token=laptop)
    company.stop()
    company.start()
    assert role(company, laptop) == "401 this session has ended, because you signed out"
    assert role(company, phone) == "approver"
    assert "not known" in role(company, "tws_made-up")
    kept = b"".join(path.read_bytes() for path in (company.data / "sessions").iterdir())
    assert kept and phone.encode() not in kept and b"refresh_token" not in kept

    company.advance(timedelta(hours=12))
    assert role(company, phone) == "401 this session has expired: sign in again"
    assert [kind for kind, _ in session_entries(company)][1:] == [
        "session.started",
        "session.ended",
    ]
    company.advance(timedelta(days=2))
    eventually(lambda: not list((company.data / "sessions").iterdir()))


def test_a_change_at_the_provider_reaches_open_sessions(company, provider):
    kim, sam = session_of(company, provider, "klee"), session_of(company, provider, "sam")
    provider.set_person("klee", "staff", email="kim.lee@example.com")
    provider.remove_person("sam")
    company.advance(RECHECK)
    eventually(lambda: role(company, kim) == "viewer" and "has ended" in role(company, sam))

    provider.set_person("klee", "sales", email="kim.lee@example.com")
    company.advance(RECHECK)
    eventually(lambda: "in no group that has a role" in role(company, kim))
    eventually(lambda: ("session.ended", "kim.lee@example.com") in session_entries(company))
    assert ("session.changed", "kim.lee@example.com") in session_entries(company)


def test_with_no_refresh_token_a_session_ends_with_its_id_token(company, provider):
    provider.behave(no_refresh_tokens=True)
    kim = session_of(company, provider, "klee")
    company.advance(timedelta(minutes=55))
    assert role(company, kim) == "approver"
    company.advance(timedelta(minutes=6))
    assert "expired" in role(company, kim)


def test_while_the_provider_is_down_all_else_goes_on_and_health_says_so(company, provider):
    def problems():
        return " ".join(company.get("/api/v1/health")["problems"])

    kim = session_of(company, provider, "klee")
    provider.behave(is_down=True)
    company.stop()
    company.start()
    eventually(lambda: provider.url in problems() and "HTTP 503" in problems())
    assert refusal(answer_of, company, provider, "sam").startswith("503 the identity provider")

    company.send(bash_span("git status", agent="bot"), token=company.token("bot", "agent"))
    assert len(company.calls(agent="bot")) == 1
    assert company.grant("bot", "run", *PUBLISH)
    call = {"agent": "bot", "agent_run_id": "run", "tool_name": "bash", "arguments": PUBLISH[1]}
    ids = {"trace_id": "1" * 32, "span_id": "1" * 16}
    assert company.post("/api/v1/gate/check", call | ids)["decision"] == "allow"
    company.advance(timedelta(minutes=30))
    assert role(company, kim) == "approver"
    company.advance(timedelta(minutes=40))
    assert role(company, kim).startswith("503 your groups have not been checked")

    provider.behave()
    company.skip_waits_until(lambda: role(company, kim) == "approver", timedelta(seconds=5))
    assert "Sign-in" not in problems()


def test_a_chat_can_act_only_for_a_person_who_is_signed_in(company, provider):
    kim = session_of(company, provider, "klee", read_only=True)
    people = company._parts.access.people
    found = people.person("KIM.lee@example.com")
    assert (found.role, found.groups) == ("approver", {"staff", "leads"})
    company.post("/api/v1/sign-out", token=kim)
    with pytest.raises(Unauthenticated, match="sign in at"):
        people.person("kim.lee@example.com")


def test_health_names_a_wrong_client_secret(start_server, provider):
    server = start_server(sign_in=provider.settings_file(secret="wrong"))
    assert "client_secret" in refusal(session_of, server, provider, "klee")
    assert "client_secret" in server.get("/api/v1/health")["problems"][0]
