"""The company's identity provider. Authlib speaks the protocol, and checks each ID token."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.integrations.base_client import (
    BaseApp,
    FrameworkIntegration,
    OAuth2Mixin,
    OAuthError,
    OpenIDMixin,
)
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.discovery import get_well_known_url
from pydantic import BaseModel

from tierwatch.api.sign_in import CALLBACK_PATH
from tierwatch_collector.common.clock import monotonic
from tierwatch_collector.common.errors import Forbidden, Unavailable
from tierwatch_collector.common.secret_sources import secret_at
from tierwatch_collector.sign_in.settings import SignInSettings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
# An address and a machine must fit into the name of a token.
_LONGEST_EMAIL = 128
_PROBE_SECONDS, _PROBE_SECONDS_WHILE_DOWN = 30, 2
# Anyone can start a sign-in, so a slow provider must not get to hold all of the server's threads.
_MOST_REQUESTS = 8
# Some providers refuse a scope that they do not know, so only those that they list are asked for.
_USEFUL_SCOPES = "email", "profile", "groups", "offline_access"
# These OAuth errors say nothing about the person, so they must end no session.
_FAULTS = {
    "invalid_client": "it does not accept the client_id and client_secret",
    "unauthorized_client": "it does not let this client use this kind of grant",
    "server_error": "it reports an error of its own",
    "temporarily_unavailable": "it is too busy",
}


class Identity(BaseModel):
    """What the provider says about a person, and what is needed to ask it again."""

    email: str
    login: str
    groups: frozenset[str]
    id_token_claims: dict[str, Any]
    refresh_token: str


class _Client(OAuth2Mixin[httpx2.Response], OpenIDMixin, BaseApp[httpx2.Response]):
    """Authlib's client, tied to no web framework."""

    client_cls = OAuth2Client


class Provider:
    def __init__(self, settings: SignInSettings) -> None:
        self._settings = settings
        self._redirect_uri = settings.dashboard_url + CALLBACK_PATH
        self.client_secret = secret_at(settings.client_secret)
        self._client = self._new_client()
        self._free_requests = threading.Semaphore(_MOST_REQUESTS)
        # Why the last probe failed, and why the last request about a person failed.
        self._outage = self._failure = ""
        self._probed_at = -float("inf")
        # It would log each request.
        logging.getLogger("httpx2").setLevel(logging.WARNING)

    @property
    def problem(self) -> str:
        """What is wrong with the provider. It is empty if all is well."""
        return self._outage or self._failure

    def probe(self) -> None:
        """Call this often. It learns of an outage, of its end, and of the provider's new keys."""
        pause = _PROBE_SECONDS_WHILE_DOWN if self.problem else _PROBE_SECONDS
        if monotonic() - self._probed_at < pause:
            return
        client = self._new_client()
        try:
            client.fetch_jwk_set()
        except (httpx2.HTTPError, OAuthError, RuntimeError, ValueError, AttributeError) as error:
            self._outage, self._failure = self._describe(error), ""
        else:
            self._client, self._outage = client, ""
        self._probed_at = monotonic()

    def authorization_request(self, state: str) -> dict[str, str]:
        """The `url` to send a browser to, with the `nonce` and `code_verifier` for `redeem`."""
        with self._asking() as client:
            listed = client.load_server_metadata().get("scopes_supported", ("email", "profile"))
            scopes = self._settings.scopes or [each for each in _USEFUL_SCOPES if each in listed]
            scope = " ".join(dict.fromkeys(["openid", *scopes]))
            return client.create_authorization_url(self._redirect_uri, state=state, scope=scope)

    def redeem(self, code: str, nonce: str, code_verifier: str) -> Identity:
        with self._asking() as client:
            token = client.fetch_access_token(
                self._redirect_uri, code=code, code_verifier=code_verifier
            )
            self._failure = ""
            if (claims := client.parse_id_token(token, nonce)) is None:
                raise Forbidden("the identity provider sent no ID token")
            return self._identity(token, claims, claims)

    def refresh(self, known: Identity) -> Identity:
        """What the provider says now. Raises Forbidden if it no longer accepts the person."""
        with self._asking() as client:
            token = client.fetch_access_token(
                grant_type="refresh_token", refresh_token=known.refresh_token
            )
            self._failure = ""
            token.setdefault("refresh_token", known.refresh_token)
            claims = client.parse_refreshed_id_token(token, known.id_token_claims)
            return self._identity(token, claims or {}, known.id_token_claims)

    def _identity(
        self, token: Mapping[str, Any], claims: Mapping[str, Any], original: Mapping[str, Any]
    ) -> Identity:
        email_claim, groups_claim = self._settings.email_claim, self._settings.groups_claim
        # Providers differ in whether they put these in the ID token or in the user info.
        is_complete = email_claim in claims and groups_claim in claims
        if not is_complete and "userinfo_endpoint" in self._client.server_metadata:
            claims = {**self._client.userinfo(token={**token, "userinfo": original}), **claims}
        email, groups = claims.get(email_claim), claims.get(groups_claim)
        if not (isinstance(email, str) and _is_address(email)):
            raise Forbidden(
                f"the identity provider gave no e-mail address in the claim {email_claim!r}"
            )
        if email_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise Forbidden(f"the identity provider has not verified the address {email}")
        listed = groups if isinstance(groups, list) else [groups]
        return Identity(
            email=email.strip().lower(),
            login=str(claims.get("preferred_username") or ""),
            groups=frozenset(group for group in listed if isinstance(group, str)),
            id_token_claims=dict(original),
            refresh_token=token.get("refresh_token") or "",
        )

    @contextmanager
    def _asking(self) -> Iterator[_Client]:
        """Raises Forbidden if the provider says no, and Unavailable if it cannot say."""
        if self._outage or not self._free_requests.acquire(blocking=False):
            raise Unavailable(self._outage or "too many people are signing in: try again")
        try:
            yield self._client
        except (httpx2.HTTPError, OAuthError, ValueError) as error:
            if _is_refusal(error):
                reason = f"the identity provider's answer is no, or is not valid ({_cause(error)})"
                raise Forbidden(reason) from None
            self._failure = failure = self._describe(error)
            raise Unavailable(failure) from None
        finally:
            self._free_requests.release()

    def _describe(self, error: Exception) -> str:
        """Also logs the error, if it is the first of an outage."""
        text = f"the identity provider at {self._settings.issuer} fails ({_cause(error)})"
        if not self.problem:
            log.warning("Sign-in does not work: %s", text)
        return text

    def _new_client(self) -> _Client:
        return _Client(
            FrameworkIntegration("tierwatch"),
            client_id=self._settings.client_id,
            client_secret=self.client_secret,
            server_metadata_url=get_well_known_url(self._settings.issuer, external=True),
            client_kwargs={"code_challenge_method": "S256", "timeout": _TIMEOUT_SECONDS},
        )


def _is_address(text: str) -> bool:
    return "@" in text and text.isprintable() and len(text) <= _LONGEST_EMAIL


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.status_code in (401, 403)
    return isinstance(error, OAuthError) and error.error not in _FAULTS


def _cause(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"{error.request.url.path} answers HTTP {error.response.status_code}"
    if isinstance(error, OAuthError) and error.error in _FAULTS:
        return _FAULTS[error.error]
    return str(error) or type(error).__name__
