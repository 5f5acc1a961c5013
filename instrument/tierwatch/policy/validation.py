"""Checks a document against a model, and says what is wrong in the file's own terms."""

import json
import re
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tierwatch.policy.document import Document, Location, Unquoted

Model = TypeVar("Model", bound=BaseModel)

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d+)?(?:[eE][+-]?\d{1,2})?")
_ITEM_NAMES = {"rules": "rule", "catalog": "catalog entry"}
_MESSAGES = {
    "tuple_type": "expected a list, such as [a, b]",
    "dict_type": "expected keys and values",
    "model_type": "expected keys and values",
    "string_type": "expected text",
    "float_parsing": "expected a number, such as 30000 or 7.50",
    "float_type": "expected a number",
    "bool_parsing": "expected true or false",
}


def validate(document: Document, model: type[Model]) -> Model | None:
    """Return the model, or None if it is invalid. Faults are added to the document's problems."""
    try:
        return model.model_validate(_without_markers(document, document.value, ()))
    except ValidationError as failure:
        errors, schema = failure.errors(), model.model_json_schema()
    # A key with no value was reported as that, and needs no second complaint about its type.
    blank = {problem[:2] for problem in document.problems if problem.message.endswith("no value")}
    for error in errors:
        location = _in_document(document.value, error)
        if error["input"] != "" or document.places.get(location) not in blank:
            _explain(document, schema, error, location)
    return None


def complain(document: Document, location: Location, problem: str) -> None:
    document.report(location, _labelled(document, location, problem))


def _labelled(document: Document, location: Location, problem: str) -> str:
    """Put the name of the rule, budget or entry in front of its problem."""
    labels, value = list[str](), document.value
    for depth, step in enumerate(location):
        value = value[step] if _holds(value, step) else None
        if isinstance(step, int) and (depth == 1 or labels[-1:] == ["rules"]):
            section = labels.pop()
            name = (value.get("name") or value.get("server_id")) if isinstance(value, dict) else ""
            kind = _ITEM_NAMES.get(section, section.removesuffix("s"))
            labels.append(f"{kind} {step + 1}" + (f" ({name})" if name else ""))
        else:
            labels.append(f"item {step + 1}" if isinstance(step, int) else step)
    return f"{' > '.join(labels)}: {problem}" if labels else problem


def type_arguments(document: Document, *keys: str) -> None:
    """Turn unquoted values into numbers or booleans, as arguments have no schema.

    The values are under the last key. Each earlier key holds a list: `"rules", "when"`.
    """
    _type_under(document, (), document.value, keys)


def _type_under(document: Document, location: Location, holder: Any, keys: tuple[str, ...]) -> None:
    key, inner = keys[0], keys[1:]
    value = holder.get(key) if isinstance(holder, dict) else None
    if inner and isinstance(value, list):
        for index, item in enumerate(value):
            _type_under(document, (*location, key, index), item, inner)
    elif not inner and isinstance(value, dict):
        holder[key] = _typed(document, (*location, key), value)


def _typed(document: Document, location: Location, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _typed(document, (*location, key), item) for key, item in value.items()}
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("yes", "no", "on", "off"):
        complain(document, location, f'{value} is ambiguous: write true, false or "{value}"')
    if value.lower() in ("true", "false") or _NUMBER.fullmatch(value):
        return json.loads(value.lower())
    return value


def _without_markers(document: Document, value: Any, location: Location) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_markers(document, item, (*location, key)) for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _without_markers(document, item, (*location, index)) for index, item in enumerate(value)
        ]
    if isinstance(value, Unquoted) and not value:
        complain(document, location, "has no value")
    return str(value) if isinstance(value, Unquoted) else value


def _holds(value: Any, step: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, dict) and step in value


def _in_document(value: Any, error: ErrorDetails) -> Location:
    """pydantic's location, without the names of union members and of missing keys."""
    location = []
    for step in error["loc"]:
        if _holds(value, step):
            location.append(step)
            value = value[step]
    return tuple(location)


def _explain(
    document: Document, schema: dict[str, Any], error: ErrorDetails, location: Location
) -> None:
    if error["type"] == "extra_forbidden":
        key, valid = str(location[-1]), _keys_at(schema, location[:-1])
        hint = _nearest(key, valid) or f"The keys here are {', '.join(valid)}."
        problem = f"unknown key `{key}`. {hint}"
        document.report(location, _labelled(document, location[:-1], problem))
    elif error["type"] == "missing":
        complain(document, location, f"`{error['loc'][-1]}` is missing")
    elif error["type"] == "value_error":
        complain(document, location, str(error["ctx"]["error"]))
    else:
        pydantic_message = error["msg"].replace("Input should be", "expected")
        problem = _MESSAGES.get(error["type"], pydantic_message)
        # A receiver's URL is a secret, and agents can read this message.
        if isinstance(given := error["input"], str) and "://" not in given:
            choices = error.get("ctx", {}).get("expected", "").split("'")[1::2]
            problem += f", not {given[:80]!r}. {_nearest(given, choices) if given[2:] else ''}"
        complain(document, location, problem.strip())


def _nearest(word: str, choices: list[str]) -> str:
    close = get_close_matches(word.lower()[:80], choices, n=1, cutoff=0.5)
    return f"Did you mean `{close[0]}`?" if close else ""


def _keys_at(schema: dict[str, Any], location: Location) -> list[str]:
    def container(node: dict[str, Any]) -> dict[str, Any]:
        options = [node, *node.get("anyOf", ()), *node.get("oneOf", ())]
        reference = next((option["$ref"] for option in options if "$ref" in option), None)
        return schema["$defs"][reference.rpartition("/")[2]] if reference else node

    node = schema
    for step in location:
        inner = node.get("items") or node.get("additionalProperties") or {}
        node = container(node.get("properties", {}).get(step, inner))
    return list(node.get("properties", ()))
