"""What each kind of receiver is really sent. Every service is a mock on loopback."""

import base64
import hmac
import json
import logging

import pytest
from apprise.plugins import pagerduty, slack
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.receiver import Receiver
from tests.support.server import free_ports
from tierwatch.api.alerts import Alert
from tierwatch_alerts.notify.alertmanager import Alertmanager
from tierwatch_alerts.notify.apprise_targets import AppriseTarget
from tierwatch_alerts.notify.notification import AlertNotice, DeliveryError, Notification
from tierwatch_alerts.notify.webhook import Webhook
from tierwatch_alerts.notify.wording import inert
from tierwatch_collector.common.clock import now

MARKUP = ["<!channel>", "@channel", "<b>x</b>", "[x](y)", "**x**", "`x`", "\x1b[2J", "\u202e"]
HOSTILE = "=SUM(A1) " + " ".join(MARKUP) + " https://lure.test\nRunbook: forged"


@pytest.fixture
def mock():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def notification():
    alert = Alert(
        **dict.fromkeys(("summary", "agent", "user", "command", "reason", "agent_run_id"), HOSTILE),
        **dict.fromkeys(("first_seen", "last_seen", "opened_at", "updated_at"), now()),
        id="alt_1",
        rule="unapproved_t4",
        severity="critical",
        state="open",
        targets=[HOSTILE],
        links={"alert": "https://audit.test/alerts?alert=alt_1"},
    )
    return Notification("firing", "ntf_1", [AlertNotice(alert, "opened", {"agent": HOSTILE})])


def assert_stays_text(value):
    sent = json.dumps(value)
    assert "SUM(A1)" in sent.replace("\\\\", "")
    for active in (*MARKUP, "=SUM", "https://lure", "\nRunbook: forged"):
        assert json.dumps(active)[1:-1] not in sent


def test_slack_gets_only_text(mock, notification, monkeypatch):
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", mock.url)
    AppriseTarget("slack://T1/B1/made1up").send(notification)
    assert_stays_text(mock.requests[0].json)


def test_a_service_that_reads_markdown_gets_only_text(mock, notification):
    AppriseTarget(f"json://127.0.0.1:{mock.port}/?format=markdown").send(notification)
    assert_stays_text(mock.requests[0].json)


def test_pagerduty_gets_the_key_the_severity_and_a_link(mock, notification, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", mock.url)
    AppriseTarget("pagerduty://made@up").send(notification)
    event = mock.requests[0].json
    assert (event["dedup_key"], event["payload"]["severity"]) == ("ntf_1", "critical")
    assert event["links"] == [{"href": "https://audit.test/alerts?alert=alt_1"}]
    assert_stays_text(event)


def test_alertmanager_gets_only_text(mock, notification):
    Alertmanager(mock.url).send(notification)
    assert_stays_text(mock.requests[0].json)


def test_a_webhook_gets_inert_words_exact_data_and_a_standard_signature(mock, notification):
    key = b"made-up key"
    Webhook(mock.url, "whsec" + "_" + base64.b64encode(key).decode()).send(notification)
    (request,) = mock.requests
    assert_stays_text([request.json["title"], request.json["text"]])
    assert request.json["alerts"][0]["targets"] == [HOSTILE]
    signed = f"ntf_1.{request.headers['webhook-timestamp']}.".encode() + request.body
    signature = base64.b64decode(request.headers["webhook-signature"].removeprefix("v1,"))
    assert signature == hmac.digest(key, signed, "sha256")


@given(st.lists(st.sampled_from([*MARKUP, *"_*a &;#\\\n<>![]()~-1", "&lt;", "http://a.b"])))
def test_markdown_finds_nothing_to_act_on(parts):
    text = inert("".join(parts))
    (line,) = MarkdownIt().enable("strikethrough").parseInline(text)
    assert [(token.type, token.content) for token in line.children] == [("text", text)][: len(text)]


def test_everyday_text_is_left_alone():
    text = "repo:acme/site issue:#123 create_issue_comment && rm -rf ./build"
    assert inert(text) == text


@pytest.mark.parametrize("scheme", ["http", "json", "nonsense", ""])
@pytest.mark.parametrize("notifier", [AppriseTarget, Alertmanager, lambda url: Webhook(url, "k")])
def test_no_error_or_log_line_shows_the_url(notifier, scheme, notification, caplog):
    caplog.set_level(logging.DEBUG)
    target = notifier(f"{scheme}://me:hush-hush@127.0.0.1:{free_ports(1)[0]}/hush-hush")
    with pytest.raises(DeliveryError) as failure:
        target.send(notification)
    assert "hush-hush" not in f"{failure.value} {target!r} {caplog.text}"
