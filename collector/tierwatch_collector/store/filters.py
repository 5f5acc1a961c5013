"""Query parameters that lists and totals share, and their SQL."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import dropwhile, islice
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from tierwatch.api.base import MAX_PAGE_SIZE, Page
from tierwatch.pseudonyms import pseudonym, spellings
from tierwatch_collector.common.clock import END_OF_TIME, EPOCH
from tierwatch_collector.common.errors import Invalid
from tierwatch_collector.store.runs import in_runs

Item = TypeVar("Item", bound=BaseModel)


# If redaction hid the value of one of these columns, the store holds its pseudonym.
_IDENTITIES = {"agent_run_id", "user", "request_id", "repository"}


def _wanted(name: str) -> str:
    masked = f", {{{name}_masked:String}}" if name in _IDENTITIES else ""
    return f"[{{{name}:String}}{masked}]"


def _storable(time: datetime) -> datetime:
    return min(max(time if time.tzinfo else time.replace(tzinfo=UTC), EPOCH), END_OF_TIME)


Time = Annotated[datetime, AfterValidator(_storable)]
Text = Annotated[str, Field(max_length=4_000)]


class _Query(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends `risk_tier=` for a field that was left empty."""
        return {name: value for name, value in given.items() if value != ""}


class Filter(_Query):
    """A field matches the column of its name, unless `conditions` has SQL for it."""

    conditions: ClassVar[dict[str, str]] = {}

    def sql(self) -> tuple[str, dict[str, Any]]:
        given = self.model_dump(exclude=set(Paging.model_fields), exclude_none=True)
        values = {k: v if isinstance(v, datetime) else str(v) for k, v in given.items()}
        terms = [self.conditions.get(name, f"{name} IN {_wanted(name)}") for name in values]
        values |= {f"{k}_masked": pseudonym(str(values[k])) for k in _IDENTITIES & values.keys()}
        return " AND ".join(terms) or "true", values


class Paging(_Query):
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)] = 100
    cursor: Text | None = None

    def position(self, *shape: type[int] | type[str]) -> list[Any] | None:
        """Splits the cursor from an earlier page into values of the types in `shape`."""
        if not self.cursor:
            return None
        try:
            parts = [kind(part) for kind, part in zip(shape, self.cursor.split("."), strict=True)]
            if all(
                str(part).isalnum() and (isinstance(part, str) or part < 2**62) for part in parts
            ):
                return parts
        except ValueError:
            pass
        raise Invalid("the cursor is not one that this list gave")


class MemoryQuery(Paging):
    """Filters and pages a list in memory. Each field matches the attribute of its name."""

    def page(self, listed: Iterable[Item], key: str) -> Page[Item]:
        """A cursor is the attribute `key` of the item that begins its page."""
        given = self.model_dump(exclude=set(Paging.model_fields), exclude_none=True)
        wanted = {k: spellings(v) if k in _IDENTITIES else [v] for k, v in given.items()}
        onwards = dropwhile(lambda item: self.cursor not in (None, getattr(item, key)), listed)
        matches = (item for item in onwards if all(getattr(item, k) in wanted[k] for k in wanted))
        items, following = list(islice(matches, self.limit)), next(matches, None)
        return Page(items=items, next_cursor=getattr(following, key, None))


class ActivityFilter(Filter):
    """Selects both calls and model usage."""

    since: Time | None = None
    """Inclusive. A time with no offset is UTC."""
    until: Time | None = None
    """Exclusive."""
    agent: Text | None = None
    agent_run_id: Text | None = None
    user: Text | None = None
    environment: Text | None = None

    conditions: ClassVar[dict[str, str]] = {
        "since": "time >= {since:DateTime64(6)}",
        "until": "time < {until:DateTime64(6)}",
        "agent_run_id": in_runs(_wanted("agent_run_id")),
    }
