"""The file that `serve --sign-in` reads."""

import pytest

from tierwatch.policy.document import PolicyError
from tierwatch_collector.sign_in.settings import load_sign_in

FILE = """issuer: https://login.example.com/
client_id: 0012345
client_secret: env:OIDC_SECRET
dashboard_url: https://tierwatch.example.com/
roles:
  admin: platform
  viewer: [staff, 4711]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("OIDC_SECRET", "s3cret")

    def load(text, encoding="utf-8"):
        (tmp_path / "sign-in.yaml").write_text(text, encoding)
        return load_sign_in(tmp_path / "sign-in.yaml")

    return load


def test_ids_stay_text_and_the_strongest_role_wins(load):
    settings = load(FILE.replace("\n", "\r\n"), "utf-8-sig")
    assert (settings.client_id, settings.issuer) == ("0012345", "https://login.example.com/")
    groups = [{"staff", "platform"}, {"4711"}, {"Staff"}, set()]
    assert list(map(settings.role_for, groups)) == ["admin", "viewer", None, None]


@pytest.mark.parametrize(
    ("written", "mistake", "expected"),
    [
        ("https://login", "http://login", ":1: issuer: .* needs https"),
        ("https://tierwatch", "http://tierwatch", ":4: dashboard_url: .* needs https"),
        ("env:OIDC_SECRET", "s3cret", ":3: client_secret: say where the secret is"),
        ("env:OIDC_SECRET", "env:UNSET", "env:UNSET is empty or not set"),
        ("admin:", "admins:", ":6: .*admin"),
        ("admin:", "agent:", ":6: .*agent"),
        ("roles:", "role:", "role"),
        ("roles:", "session_lifetime: 0s\nroles:", ":5: session_lifetime"),
        (FILE, "", "expected keys and values"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, written, mistake, expected):
    with pytest.raises(PolicyError, match=expected) as caught:
        load(FILE.replace(written, mistake))
    assert "s3cret" not in str(caught.value)
