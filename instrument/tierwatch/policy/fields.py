"""Value types of the policy file, with the spellings that each accepts."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
)

from tierwatch.durations import format_duration, parse_duration
from tierwatch.policy.globs import Globs, ToolGlobs, compile_re2
from tierwatch.vocabulary import ApprovalMode, Tier


class PolicySection(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )


def each_name_once(names: Iterable[str]) -> None:
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise ValueError(f"the name {repeated[0]!r} is used twice")


def one_or_more(item: Any) -> BeforeValidator:
    """For a list that may be written as its only item."""
    return BeforeValidator(
        lambda value: [value] if isinstance(value, str) else value,
        json_schema_input_type=item | list[item],
    )


def _globs(value: Any) -> Globs:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, list | tuple) or not all(
        isinstance(pattern, str) and pattern for pattern in patterns
    ):
        raise ValueError("expected a pattern or a list of patterns")
    return Globs(patterns)


def _some_globs(value: Any) -> Globs:
    if not (globs := _globs(value)):
        raise ValueError("the list is empty, so it would match nothing")
    return globs


def _tool_globs(value: Any) -> ToolGlobs:
    return ToolGlobs(_some_globs(value))


def _duration(value: Any) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _secret_pattern(pattern: str) -> str:
    if compile_re2(pattern).search(""):
        raise ValueError("the pattern matches empty text, so it would match everywhere")
    return pattern


def _window(value: Any) -> str | timedelta:
    if (name := str(value).lower()) in ("day", "month"):
        return name
    try:
        return _duration(value)
    except ValueError:
        raise ValueError(f"{value!r} is not day, month or a duration such as 10m or 12h") from None


_as_list = PlainSerializer(list, return_type=list[str])

Patterns = Annotated[
    Globs, PlainValidator(_globs, json_schema_input_type=str | list[str]), _as_list
]
SomePatterns = Annotated[
    Globs, PlainValidator(_some_globs, json_schema_input_type=str | list[str]), _as_list
]
ToolPatterns = Annotated[
    ToolGlobs, PlainValidator(_tool_globs, json_schema_input_type=str | list[str]), _as_list
]
Duration = Annotated[
    timedelta,
    PlainValidator(_duration, json_schema_input_type=str),
    PlainSerializer(format_duration, return_type=str),
]
Window = Annotated[
    Literal["day", "month"] | timedelta,
    PlainValidator(_window, json_schema_input_type=str),
    PlainSerializer(
        lambda value: value if isinstance(value, str) else format_duration(value), return_type=str
    ),
]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
TierName = Annotated[Tier, BeforeValidator(lambda value: str(value).upper())]
Approval = Annotated[
    ApprovalMode, BeforeValidator(lambda value: str(value).lower().removeprefix("human_"))
]
SecretPattern = Annotated[str, AfterValidator(_secret_pattern)]
