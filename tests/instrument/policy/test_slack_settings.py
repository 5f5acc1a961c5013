import pytest

from tierwatch.policy.loader import PolicyError, load_policy

APP = "slack: {bot_token: 'env:BOT', app_token: 'env:APP'"
CHAT = "receivers: {chat: {kind: slack, channel: C0123ABCDEF}}"


@pytest.mark.parametrize(
    ("alerting", "problem"),
    [
        (CHAT, "a Slack receiver needs `slack`"),
        (f"{APP}}}, receivers: {{chat: {{kind: slack}}}}", "needs `channel`"),
        (f"{APP}}}, receivers: {{chat: {{kind: slack, channel: '#ops'}}}}", "the channel's ID"),
        ("receivers: {chat: {kind: apprise}}", "needs `url`"),
        ("slack: {bot_token: xoxb-pasted, app_token: 'env:APP'}", "say where the value is"),
        (f"{APP}, people: {{kim: '@kim'}}}}", "expected a member ID"),
        (f"{APP}, people: {{kim: U0123ABCD, lee: U0123ABCD}}}}", "is used twice"),
        (f"{APP}}}, {CHAT}, routes: [{{to: chat, after: 5m}}]", "only a route with `approvals"),
    ],
)
def test_a_mistake_is_named(tmp_path, alerting, problem):
    (file := tmp_path / "policy.yaml").write_text(f"alerting: {{{alerting}}}")
    with pytest.raises(PolicyError) as error:
        load_policy(file)
    assert problem in str(error.value) and "pasted" not in str(error.value)
