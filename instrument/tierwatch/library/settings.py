"""What `configure` was told, completed from TIERWATCH_* variables and defaults."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.trace import TracerProvider

from tierwatch.conventions import attributes
from tierwatch.export.delivery import collector_url
from tierwatch.policy.model import Policy
from tierwatch.vocabulary import Mode, Tier


class Options(TypedDict, total=False):
    agent: str | None
    endpoint: str | None
    token: str | None
    policy: str | os.PathLike[str] | Mapping[str, Any] | Policy | None
    mode: Mode | str | None
    environment: str | None
    workspace: str | os.PathLike[str] | None
    approval_timeout: float | None
    tracer_provider: TracerProvider | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    agent: str
    endpoint: str
    token: str
    policy: Policy | None
    mode: Mode
    environment: str
    workspace: str
    approval_timeout: float
    tracer_provider: TracerProvider | None
    resource: Resource


def read_settings(options: Options) -> Settings:
    known = Options.__annotations__
    if unknown := sorted(options.keys() - known):
        raise TypeError(f"{unknown[0]!r} is not a setting; they are {', '.join(known)}")

    def setting(name: str) -> Any:
        value = options.get(name)
        return os.environ.get(f"TIERWATCH_{name.upper()}", "").strip() if value is None else value

    provider = options.get("tracer_provider")
    resource = _resource_of(provider)
    return Settings(
        agent=str(setting("agent") or _default_agent(resource)),
        endpoint=collector_url(setting("endpoint")),
        token=setting("token"),
        policy=_policy(setting("policy")),
        mode=_mode(setting("mode") or Mode.OBSERVE),
        environment=str(
            setting("environment") or resource.attributes.get(attributes.ENVIRONMENT, "")
        ),
        workspace=os.path.abspath(setting("workspace") or "."),  # noqa: PTH100 - keeps links
        approval_timeout=seconds(setting("approval_timeout") or 0, "approval_timeout"),
        tracer_provider=provider,
        resource=resource,
    )


def seconds(value: Any, name: str) -> float:
    try:
        if float(value) >= 0:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be a number of seconds, not {value!r}")


def tier_named(name: Tier | str) -> Tier:
    try:
        return Tier(str(name).strip().upper())
    except ValueError:
        raise ValueError(f"tier must be one of T0 to T5, not {name!r}") from None


def _mode(name: str) -> Mode:
    try:
        return Mode(str(name).strip().lower())
    except ValueError:
        raise ValueError(f"mode must be observe or enforce, not {name!r}") from None


def _policy(source: Any) -> Policy | None:
    if isinstance(source, Policy):
        return source
    if isinstance(source, Mapping):
        return Policy.model_validate(source)
    if not source:
        return None
    from tierwatch.policy.loader import load_policy  # Most agents never need YAML.

    return load_policy(Path(source))


def _resource_of(provider: object) -> Resource:
    if provider is not None and not isinstance(provider, TracerProvider):
        raise TypeError("tracer_provider must be an opentelemetry.trace.TracerProvider")
    if isinstance(resource := getattr(provider, "resource", None), Resource):
        return resource
    # Resource.create() needs a thread pool, which refuses work once the main thread has ended.
    return OTELResourceDetector().detect()


def _default_agent(resource: Resource) -> str:
    service = str(resource.attributes.get(SERVICE_NAME, ""))
    if service and not service.startswith("unknown_service"):
        return service
    script = Path(sys.argv[0] if sys.argv else "")
    name = script.parent.name if script.stem == "__main__" else script.stem
    return name if name[:1] not in ("", "-") else "python"
