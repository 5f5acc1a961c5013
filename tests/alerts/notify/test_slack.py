"""Slack's own SDK, in a whole server, against a stand-in for Slack."""

import json
import secrets
from contextlib import contextmanager
from datetime import timedelta

import pytest

from tests.support.identity_provider import IdentityProvider, session_of
from tests.support.in_process import InProcessServer
from tests.support.receiver import Receiver
from tests.support.server import eventually
from tests.support.slack import CHANNEL, OTHER_CHANNEL, Slack, buttons, elements, words
from tests.support.spans import bash_span

pytestmark = pytest.mark.slow

PUBLISH = {"command": "npm publish"}
SLACK_SETTINGS = ("bot_token", "app_token", "url")


class Chat:
    """A server that asks for approvals in Slack. Kim is an approver, with her address as name."""

    def __init__(self, folder, slack, hook, **options):
        self.folder, self.slack, self.hook = folder, slack, hook
        self.kim, self.lee = slack.member("Kim@example.com"), slack.member("")
        self.server = InProcessServer(folder, self.policy(), **options)

    def source(self, name, value):
        # The server may read the file at any moment, so it is replaced whole.
        (draft := self.folder / "draft").write_text(value)
        return f"file:{draft.replace(self.folder / name)}"

    def policy(self, **sections):
        app = {name: self.source(name, getattr(self.slack, name)) for name in SLACK_SETTINGS}
        hook = {"url": self.source("hook", self.hook.url), "secret": self.source("key", "k" * 32)}
        alerting = {
            "slack": app | {"people": {"lee": self.lee}},
            "receivers": {
                "chat": {"kind": "slack", "channel": CHANNEL},
                "leads": {"kind": "slack", "channel": OTHER_CHANNEL},
                "hook": {"kind": "webhook"} | hook,
            },
            "routes": [
                {"to": "chat", "agent": "paging-*"},
                {"to": ["chat", "hook"], "approvals": True},
                {"to": "leads", "approvals": True, "after": "30m"},
            ],
            "dashboard_url": "https://tierwatch.example.com",
        }
        defaults = {"tool_policy": {"prefill": {"business_owner": "Releases"}}}
        return json.dumps({"alerting": alerting} | defaults | sections)

    def check(self, call):
        ids = {"trace_id": secrets.token_hex(16), "span_id": secrets.token_hex(8)}
        return self.server.post("/api/v1/gate/check", ids | call)

    def hold(self, arguments=PUBLISH, **fields):
        """Makes a call that the gate holds. Returns the request's id."""
        name = f"bot-{secrets.token_hex(4)}"
        call = {"agent": name, "agent_run_id": name, "tool_name": "bash", "arguments": arguments}
        self.call = call | fields
        return self.check(self.call)["approval_id"]

    def ask(self, *arguments, **fields):
        request = self.hold(*arguments, **fields)
        return request, self.slack.wait_for(request)

    def approval(self, request):
        return self.server.get(f"/api/v1/approvals/{request}")

    def press(self, member, message, label):
        self.slack.click(member, message, buttons(message)[label])

    def form_after(self, member, message, label):
        self.slack.views.clear()
        self.press(member, message, label)
        return eventually(lambda: self.slack.views)[0]

    def refusal_of(self, member, message, button):
        self.slack.private_replies.clear()
        self.slack.click(member, message, button)
        (reply,) = eventually(lambda: self.slack.private_replies)
        assert reply["user"] == member
        return words(reply)

    def shows(self, message, text):
        eventually(lambda: text in words(message))
        assert list(buttons(message)) == ["Open"]

    def problems(self):
        return " ".join(self.server.get("/api/v1/health")["problems"])


@contextmanager
def running_chat(folder, **options):
    with Slack() as slack, Receiver() as hook:
        chat = Chat(folder, slack, hook, **options)
        with chat.server:
            chat.server.token("kim@example.com", "approver")
            chat.server.token("lee", "approver")
            yield chat
            # The SDK takes seconds to close a socket that is still open.
            slack.is_down = True
            slack.drop_sockets()


@pytest.fixture(scope="module")
def _shared_chat(tmp_path_factory):
    with running_chat(tmp_path_factory.mktemp("chat")) as chat:
        yield chat


@pytest.fixture
def chat(_shared_chat):
    _shared_chat.server.set_policy(_shared_chat.policy())
    return _shared_chat


@pytest.fixture
def own_chat(tmp_path):
    """For a test that moves the clock far, or stops the server."""
    with running_chat(tmp_path) as chat:
        yield chat


def test_a_click_approves_once_and_the_message_shows_it(chat):
    request, message = chat.ask(user="sam", environment="production", repository="acme/site")
    for fact in ("npm publish", "For: sam", "production", "Why T4: ", "one call", "Releases"):
        assert fact in words(message)
    approve = buttons(message)["Approve"]
    chat.press(chat.lee, message, "Open")
    chat.press(chat.kim, message, "Approve")
    chat.shows(message, "Approved by kim@example.com")
    assert chat.check(chat.call)["decision"] == "allow"

    for member in (chat.kim, chat.lee):
        assert "already approved" in chat.refusal_of(member, message, approve)
    assert chat.check(chat.call)["decision"] != "allow"
    assert chat.approval(request)["decided_by"] == "kim@example.com"


@pytest.mark.parametrize(
    ("email", "account", "told"),
    [
        ("nobody@example.com", {}, "does not know nobody@example.com"),
        ("viewer@example.com", {}, "has the role viewer"),
        ("kim@example.com", {"team_id": "T0000002"}, "not a member of the workspace"),
        ("kim@example.com", {"is_email_confirmed": False}, "no confirmed e-mail address"),
        ("", {}, "no confirmed e-mail address"),
    ],
)
def test_a_strangers_click_changes_nothing(chat, email, account, told):
    chat.server.token("viewer@example.com", "viewer")
    stranger = chat.slack.member(email, **account)
    request, message = chat.ask()
    for label in ("Approve", "Reject"):
        assert told in chat.refusal_of(stranger, message, buttons(message)[label])
    assert chat.approval(request)["state"] == "pending"


def test_the_requester_cannot_approve_and_someone_else_can(chat):
    request, message = chat.ask(user="kim@example.com")
    assert "by them or for them" in chat.refusal_of(chat.kim, message, buttons(message)["Approve"])
    assert chat.approval(request)["state"] == "pending"
    chat.press(chat.lee, message, "Approve")
    chat.shows(message, "Approved by lee")


def test_only_the_owning_teams_approver_decides(chat):
    teams = {
        "web": {"agents": "bot-*", "approvers": "lee"},
        "data": {"agents": "etl-*", "approvers": "kim@example.com"},
    }
    chat.server.set_policy(chat.policy(teams=teams))
    request, message = chat.ask()
    for label in ("Approve", "Reject"):
        assert "none of your teams" in chat.refusal_of(chat.kim, message, buttons(message)[label])
    assert chat.approval(request)["state"] == "pending"
    chat.press(chat.lee, message, "Approve")
    chat.shows(message, "Approved by lee")


def test_a_token_that_expired_decides_nothing(own_chat):
    chat = own_chat
    expires_at = chat.server.now() + timedelta(minutes=5)
    chat.server.token("max@example.com", "approver", expires_at=expires_at)
    _, message = chat.ask()
    chat.server.advance(timedelta(minutes=6))
    member = chat.slack.member("max@example.com")
    assert "does not know" in chat.refusal_of(member, message, buttons(message)["Approve"])


def test_with_a_provider_a_click_needs_a_session_and_the_ledger_names_the_person(tmp_path):
    with (
        IdentityProvider(tmp_path, "https://tierwatch.example.com") as provider,
        running_chat(tmp_path, sign_in=provider.settings_file()) as chat,
    ):
        provider.set_person("klee", "leads", email="kim@example.com")
        request, message = chat.ask()
        # A token that only has her address as its name does not stand for her.
        assert "not signed in" in chat.refusal_of(chat.kim, message, buttons(message)["Approve"])
        session_of(chat.server, provider, "klee")
        chat.press(chat.kim, message, "Approve")
        chat.shows(message, "Approved by kim@example.com")
        entries = (e for e in chat.server.ledger_entries() if e["kind"] == "approval.approved")
        assert [(e["subject"], e["actor"]) for e in entries] == [(request, "kim@example.com")]

        _, own = chat.ask(user="klee")
        assert "by them or for them" in chat.refusal_of(chat.kim, own, buttons(own)["Approve"])


def test_a_form_asks_for_the_fields_that_are_still_missing(chat):
    request, message = chat.ask({"command": "git commit -m fix"})
    form = chat.form_after(chat.kim, message, "Approve")
    assert [each["block_id"] for each in elements(form, "input")] == [
        "diff_summary",
        "rollback_plan",
    ]
    chat.slack.private_replies.clear()
    chat.slack.submit(chat.kim, form, diff_summary="one file", rollback_plan=" ")
    (reply,) = eventually(lambda: chat.slack.private_replies)
    assert "must also state: rollback_plan" in words(reply)
    chat.slack.submit(chat.kim, form, diff_summary="one file", rollback_plan="revert")
    chat.shows(message, "Approved by kim@example.com")
    assert chat.approval(request)["rollback_plan"] == "revert"


@pytest.mark.parametrize(("typed", "told"), [("not today", "not today"), (None, "no reason")])
def test_a_rejection_reaches_the_agent(chat, typed, told):
    _, message = chat.ask()
    chat.slack.submit(chat.lee, chat.form_after(chat.lee, message, "Reject"), reason=typed)
    chat.shows(message, f"Rejected by lee: {told}")
    assert told in chat.check(chat.call)["reason"]


MAIL = {"to": "sam@example.com", "body": "Dear Sam,\n\nyour refund is on its way."}


@pytest.mark.parametrize(
    ("arguments", "redaction", "hidden"),
    [
        (MAIL, {}, "Dear Sam"),
        (MAIL, {"keep_bodies": True}, "Dear Sam"),
        ({"to": "sam@example.com"}, {"mask_personal_data": True}, "sam@example.com"),
        ({f"option_{n}": "word " * 50 + "end" for n in range(14)}, {}, "word end"),
        ({f"option_{n:02}": n for n in range(40)}, {}, "option_39"),
    ],
)
def test_what_slack_does_not_show_is_approved_only_on_its_page(chat, arguments, redaction, hidden):
    chat.server.set_policy(chat.policy(redaction=redaction))
    request, message = chat.ask(arguments, tool_name="send_email", declared_tier="T4")
    assert hidden not in json.dumps(message)
    assert list(buttons(message)) == ["Read and approve", "Reject"]
    page = f"https://tierwatch.example.com/approvals?approval={request}"
    assert buttons(message)["Read and approve"]["url"] == page
    approve = buttons(message)["Reject"] | {"action_id": "approve"}
    assert "approve it on its page" in chat.refusal_of(chat.kim, message, approve)

    chat.server.approve(request, by="lee")
    chat.shows(message, "Approved by lee")
    assert hidden not in json.dumps(message)


def test_a_masked_secret_does_not_take_the_button_away(chat):
    secret = f"npm_{secrets.token_hex(18)}"
    _, message = chat.ask({"command": f"NPM_TOKEN={secret} npm publish"})
    assert secret not in json.dumps(message) and "Approve" in buttons(message)


def test_an_agents_text_stays_text(chat):
    text = "<!channel> <@U0000001> *now* <https://example.com|here> :ok:"
    command = {"command": f"npm publish --tag '{text}\u202e'"}
    _, message = chat.ask(command, agent=text, user=f"{text}\nA yes covers: nothing")
    assert f"npm publish --tag '{text}\\u202e'" in words(message)
    assert "\nA yes covers: nothing" not in words(message)
    holders = {e["type"] for e in elements(message["blocks"]) if "<@U" in str(e.get("text"))}
    assert holders == {"text"}
    assert not set("<>@*") & set(message["text"]) and "://" not in message["text"]
    assert message["unfurl_links"] is False


def test_each_request_of_a_burst_has_its_own_buttons(chat, agent):
    tags = [{"command": f"npm publish --tag v{n}"} for n in range(6)]
    requests = [chat.hold(each, agent=agent) for each in tags]
    assert [buttons(chat.slack.wait_for(r))["Approve"]["value"] for r in requests] == requests


def test_alerts_and_tests_reach_the_channel_too(chat, agent):
    chat.server.send(bash_span("npm publish", agent=f"paging-{agent}", run=agent))
    message = chat.slack.wait_for(agent)
    assert "without approval" in message["text"]
    assert list(buttons(message)) == ["Alert", "Timeline", "Runbook"]
    tested = chat.server.post(
        "/api/v1/receivers/chat/test", {}, chat.server.token("lee", "approver")
    )
    assert tested["error"] == "" and chat.slack.about("lee is checking")


def test_a_request_is_reminded_of_and_escalated_and_its_requester_hears_of_the_expiry(own_chat):
    chat, slack = own_chat, own_chat.slack
    answered, _ = chat.ask()
    chat.server.approve(answered)
    request, message = chat.ask(user="Kim@example.com")
    eventually(
        lambda: not any(r["pending"] for r in chat.server.get("/api/v1/health")["receivers"])
    )

    chat.server.advance(timedelta(minutes=16))
    reminder = slack.wait_for(request, 2)
    assert "still needed" in reminder["text"] and reminder["thread_ts"] == message["ts"]
    chat.server.advance(timedelta(minutes=15))
    escalated = slack.wait_for(request, 3)
    assert escalated["channel"] == OTHER_CHANNEL and "Approve" in buttons(escalated)

    approve = buttons(message)["Approve"]
    chat.server.advance(timedelta(days=1))
    direct = slack.wait_for(request, 4)
    assert direct["channel"] == chat.kim and "Expired with no answer" in direct["text"]
    for each in (message, escalated):
        chat.shows(each, "expired before anybody answered")
    assert "already expired" in chat.refusal_of(chat.lee, message, approve)
    heard = [each.json for each in chat.hook.wait_for(request, 3)]
    assert [each["event"] for each in heard] == ["approval", "approval", "expired"]
    assert [each["approvals"][0]["news"] for each in heard[:2]] == ["requested", "reminder"]
    assert len(slack.about(answered)) == len(chat.hook.about(answered)) == 1


def test_buttons_and_outcomes_outlast_a_restart(own_chat):
    chat = own_chat
    _, waiting = chat.ask()
    expiring = chat.slack.wait_for(chat.server.request_approval("bot", "run", "bash", PUBLISH))
    chat.server.stop()
    eventually(lambda: not chat.slack.sockets)
    chat.server.clock.advance(timedelta(minutes=11))
    chat.server.start()
    chat.shows(expiring, "expired before anybody answered")
    chat.press(chat.kim, waiting, "Approve")
    chat.shows(waiting, "Approved by kim@example.com")
    assert len(chat.slack.messages) == 2


def test_while_slack_is_down_all_else_goes_on_and_health_says_so(own_chat):
    chat, slack, server = own_chat, own_chat.slack, own_chat.server
    earlier, message = chat.ask()
    eventually(lambda: slack.sockets)
    slack.is_down = True
    slack.drop_sockets()
    server.approve(earlier, by="lee")
    assert chat.check(chat.call)["decision"] == "allow"
    request = chat.hold()
    chat.hook.wait_for(request)
    server.skip_waits_until(lambda: "The buttons in Slack do not work" in chat.problems())
    eventually(lambda: "Delivery to chat is failing" in chat.problems())

    slack.is_down = False
    server.skip_waits_until(lambda: slack.sockets and slack.about(request) and not chat.problems())
    chat.shows(message, "Approved by lee")
    slack.ask_to_reconnect()
    chat.press(chat.kim, slack.wait_for(request), "Approve")
    chat.shows(slack.wait_for(request), "Approved by kim@example.com")


def test_a_wrong_token_is_named_and_can_be_replaced_without_a_restart(own_chat):
    chat = own_chat
    chat.source("app_token", "xapp-wrong")
    eventually(lambda: "Slack answered invalid_auth" in chat.problems())
    chat.source("app_token", chat.slack.app_token)
    eventually(lambda: not chat.problems() and chat.slack.sockets)
    log = chat.server.log_file.read_text()
    assert "invalid_auth" in log and "xapp-" not in log and "xoxb-" not in log
