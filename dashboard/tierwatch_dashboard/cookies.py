"""The cookies of single sign-on. No script can read them, and the API accepts none."""

import os

from starlette.responses import Response

SESSION = "tierwatch_session"


def public_url() -> str:
    """The address at which people sign in. It is empty if there is no identity provider."""
    return os.environ.get("TIERWATCH_SIGN_IN_URL", "").rstrip("/")


def cookie_name(name: str) -> str:
    """With this prefix, a browser lets no other host of the same domain set the cookie."""
    return f"__Host-{name}" if _is_secure() else name


def set_cookie(response: Response, name: str, value: str, seconds: int) -> None:
    # With `strict`, a link in a chat message or an e-mail would open a signed-out page.
    response.set_cookie(
        cookie_name(name), value, seconds, secure=_is_secure(), httponly=True, samesite="lax"
    )


def _is_secure() -> bool:
    return public_url().startswith("https:")
