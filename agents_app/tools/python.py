"""Tools that are Python functions. They are trusted code, and run inside the worker."""

import asyncio
import importlib
import inspect
import pkgutil
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, validate_call
from pydantic_core import to_json

from agents_app.definition.tools import ToolDefinition
from agents_app.tools.tool import Invocation, Outcome, Tool, pictured, timed_out, too_large
from sessions_app.errors import Invalid
from sessions_app.log.payloads import Image
from sessions_app.messages import ToolSpec
from sessions_app.values import well_formed


def python_tool(definition: ToolDefinition, folders: Sequence[str]) -> Tool:
    """Make a tool of a definition that has been through `described`. Only a call imports it."""
    assert definition.parameters is not None
    return Tool(
        ToolSpec(**definition.model_dump(include={"name", "description", "parameters"})),
        definition.resolved_effect,
        partial(_call, definition, folders),
        timeout=definition.timeout,
        select=definition.select,
        keep_keys=definition.keep_keys,
    )


def described(definition: ToolDefinition, folders: Sequence[str]) -> ToolDefinition:
    """Check that the function exists, and take what the file leaves out from its signature."""
    function: Any = _find(definition, folders)
    parameters = definition.parameters
    if parameters is None:
        try:
            parameters = TypeAdapter(function).json_schema()
        except (PydanticUserError, ValueError, TypeError, NameError):
            parameters = {}
        if parameters.get("type") != "object":
            raise Invalid("The function's signature gives no JSON Schema, so add `parameters`.")
        for field in parameters["properties"].values():
            field.pop("title", None)
    description = definition.description or inspect.getdoc(function) or ""
    return definition.model_copy(update={"parameters": parameters, "description": description})


def _find(definition: ToolDefinition, folders: Sequence[str]) -> Callable[..., Any]:
    assert definition.python is not None
    if definition.python.partition(":")[0] not in sys.modules:
        sys.path.extend(folder for folder in folders if folder not in sys.path)
        importlib.invalidate_caches()
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(definition.python)
    except (Exception, SystemExit) as error:
        raise Invalid(f"Cannot import {definition.python}: {error}") from error
    if not callable(function):
        raise Invalid(f"{definition.python} is not a function.")
    return function


def _call(definition: ToolDefinition, folders: Sequence[str], invocation: Invocation) -> Outcome:
    value = _converting(_find(definition, folders))(**invocation.arguments)
    if inspect.isawaitable(value):
        return asyncio.run(_awaited(value, definition))
    return _outcome(value, definition)


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that a parameter annotated as a date, an enum or a model gets one."""
    try:
        return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)
    except (PydanticUserError, ValueError, TypeError, NameError):
        return function


async def _awaited(value: Awaitable[Any], definition: ToolDefinition) -> Outcome:
    """Await a tool's coroutine. Unlike a thread, it can be stopped when its time is up."""
    task = asyncio.ensure_future(value)
    await asyncio.wait([task], timeout=definition.timeout)
    return _outcome(task.result(), definition) if task.done() else timed_out(definition.timeout)


def _outcome(value: Any, definition: ToolDefinition) -> Outcome:
    if isinstance(value, bytes) and (image := Image.from_bytes(value)):
        fits = len(value) <= definition.max_bytes
        return pictured(image) if fits else too_large(definition.max_bytes)
    try:
        if not isinstance(value, str):
            value = to_json(value, fallback=str, inf_nan_mode="strings").decode()
    except ValueError as error:
        return Outcome(f"The tool ran, but its answer is not JSON: {error}", is_error=True)
    text = well_formed(value)
    return (
        too_large(definition.max_bytes)
        if len(text.encode()) > definition.max_bytes
        else Outcome(text)
    )
