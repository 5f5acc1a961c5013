"""Calling the server's API with what the options say."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError

from tierwatch.api.client import Client
from tierwatch_cli.errors import BadInput
from tierwatch_cli.options import connect

M = TypeVar("M", bound=BaseModel)


def client(url: str, token: str | None, timeout: float = 60.0) -> Client:
    return Client(connect(url, token, timeout))


def request_body(model: type[M], **options: object) -> M:
    """Build a request from the options of the same names. An error names the option at fault."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].removeprefix("Value error, ")
        at = f"{option_for(str(fault['loc'][0]))}: " if fault["loc"] else ""
        raise BadInput(at + problem) from error


def option_for(field: str) -> str:
    return "--" + field.replace("_", "-")
