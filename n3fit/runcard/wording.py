"""Pydantic's validation errors, in a runcard author's words."""

import re
import reprlib
from typing import Any

from pydantic_core import ErrorDetails

from n3fit.errors import suggestion
from n3fit.runcard.foreign_keys import explain_key
from n3fit.runcard.mistakes import Mistake

_EXPECTED = {
    "bool_type": "true or false",
    "int_type": "a whole number",
    "float_type": "a number",
    "finite_number": "a finite number",
    "string_type": "text",
    "tuple_type": "a list",
    "dict_type": "a block of `key: value` pairs",
    "model_type": "a block of `key: value` pairs",
    "literal_error": "{expected}",
    "greater_than": "above {gt:.10g}",
    "greater_than_equal": "at least {ge:.10g}",
    "less_than": "below {lt:.10g}",
    "less_than_equal": "at most {le:.10g}",
}
_REQUIRED = {
    "theory": "Required. Add `theory: {theoryid: ID}`.",
    "dataset_inputs": "Required. Add a list of datasets, each as `- {dataset: NAME}`.",
}


def mistakes_from(errors: list[ErrorDetails]) -> list[Mistake]:
    """Return one mistake for each error."""
    return [
        Mistake(error["loc"], _message(error))
        for error in errors
        # Pydantic also calls a list too short when its only entries are invalid.
        if not (error["type"] == "too_short" and error["input"])
    ]


def _message(error: ErrorDetails) -> str:
    kind, path, value, context = error["type"], error["loc"], error["input"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return explain_key(path)
    if kind == "missing":
        return _REQUIRED.get(str(path[-1]), "Required. Add it.")
    if kind == "value_error":
        return str(context["error"])
    if kind in ("too_short", "string_too_short"):
        return "Must not be empty."
    if kind not in _EXPECTED:
        return f"{error['msg']}."
    message = f"Must be {_EXPECTED[kind].format(**context)}, not {_shown(value)}."
    if kind == "literal_error" and isinstance(value, str):
        message += suggestion(value, re.findall(r"'(\w+)'", context["expected"]))
    return message


def _shown(value: Any) -> str:
    if value is None:
        return "empty"
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
