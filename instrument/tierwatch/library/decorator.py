"""`@tierwatch.tool`."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Collection, Generator
from contextlib import nullcontext
from types import CoroutineType
from typing import Any, TypeVar, overload

from tierwatch.decision.toolcall import ToolCall
from tierwatch.library.binding import Binder, Target, target_of
from tierwatch.library.calls import Call
from tierwatch.library.explicit import tool_name
from tierwatch.library.nested_calls import is_already_recorded
from tierwatch.library.settings import seconds, tier_named
from tierwatch.vocabulary import Tier

F = TypeVar("F", bound=Callable[..., Any])
Function = Callable[..., Any]
# Such a function returns None when an adapter is already recording the call.
NewCall = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *,
    name: str | None = None,
    tier: Tier | str | None = None,
    target: Target | None = None,
    ignore: Collection[str] = (),
    approval_timeout: float | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    tier: Tier | str | None = None,
    target: Target | None = None,
    ignore: Collection[str] = (),
    approval_timeout: float | None = None,
) -> Any:
    """Record, and in enforce mode decide, every call of a function.

    `target` is a template such as "container:{id}", or a function of the arguments by name.
    `ignore` names parameters that are not the tool's input, such as a framework's context.
    """
    declared = None if tier is None else tier_named(tier)
    wait = None if approval_timeout is None else seconds(approval_timeout, "approval_timeout")

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function):
            raise TypeError(
                f"tierwatch.tool takes a function, not {function!r}. Put it directly above the "
                "`def`, and give a name as name=..."
            )
        called = tool_name(_name_of(function) if name is None else name)
        bind = Binder(function, ignore).bind

        def new_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            arguments = bind(args, kwargs)
            declared_target = "" if target is None else target_of(target, arguments)
            stated = ToolCall(called, arguments, declared, declared_target)
            return None if is_already_recorded(stated) else Call(stated, wait)

        return functools.wraps(function)(_wrapper_for(function)(function, new_call))

    return decorate if function is None else decorate(function)


def _name_of(function: Function) -> str:
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def _wrapper_for(function: Function) -> Callable[[Function, NewCall], Function]:
    """Frameworks check whether a tool is async or a generator, so the wrapper must match it."""
    for body in (function, type(function).__call__):
        if inspect.iscoroutinefunction(body):
            return _wrap_coroutine
        if inspect.isgeneratorfunction(body):
            return _wrap_generator
        if inspect.isasyncgenfunction(body):
            return _wrap_async_generator
    return _wrap_function


def _wrap_function(function: Function, new_call: NewCall) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := new_call(args, kwargs)) is None:
            return function(*args, **kwargs)
        call.begin()
        try:
            with call.inside():
                result = function(*args, **kwargs)
        except BaseException as error:
            call.finish(error)
            raise
        if type(result) is CoroutineType:  # A synchronous decorator hid an async function.
            return call.complete(result)
        call.set_result(result)
        call.finish()
        return result

    return wrapper


def _wrap_coroutine(function: Function, new_call: NewCall) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := new_call(args, kwargs)) is None:
            return await function(*args, **kwargs)
        async with call:
            result = await function(*args, **kwargs)
            call.set_result(result)
            return result

    return wrapper


def _wrap_generator(function: Function, new_call: NewCall) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if (call := new_call(args, kwargs)) is None:
            return (yield from function(*args, **kwargs))
        inside = call.begin().inside()
        try:
            generator = function(*args, **kwargs)
            step, value = generator.send, None
            while True:
                # Between two items the caller's code runs, and that is outside the call.
                with inside:
                    item = step(value)
                try:
                    step, value = generator.send, (yield item)
                except BaseException as thrown:
                    step, value = generator.throw, thrown
        except StopIteration as stop:
            call.set_result(stop.value)
            return stop.value
        except BaseException as error:
            call.finish(error)
            raise
        finally:
            call.finish()

    return wrapper


def _wrap_async_generator(function: Function, new_call: NewCall) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = new_call(args, kwargs)
        inside = nullcontext() if call is None else (await call.begin_async()).inside()
        failure = None
        try:
            generator = function(*args, **kwargs)
            step, value = generator.asend, None
            while True:
                with inside:
                    item = await step(value)
                try:
                    step, value = generator.asend, (yield item)
                except BaseException as thrown:
                    step, value = generator.athrow, thrown
        except StopAsyncIteration:
            return
        except BaseException as error:
            failure = error
            raise
        finally:
            if call is not None:
                await call.finish_async(failure)

    return wrapper
