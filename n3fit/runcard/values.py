"""The kinds of value that keys take. None of them reads text or `true` as a number."""

from collections.abc import Iterable
from numbers import Integral
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, Strict

from n3fit.errors import suggestion


def one_of(word: str, known: Iterable[str]) -> str:
    """Return `word` if it is known, or else say which words are."""
    known = list(known)
    if word not in known:
        raise ValueError(f"{word!r} is not one of {', '.join(known)}.{suggestion(word, known)}")
    return word


def _whole(value: Any) -> Any:
    """Counts may be written as floats, such as 1e3."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _false_as_unset(value: Any) -> Any:
    return None if value is False else value


def _two_ends(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("Must be a range of two numbers, [low, high].")
    return value


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    low, high = ends
    if low > high:
        raise ValueError(f"The range is inverted. Write [{high}, {low}].")
    return ends


Flag = Annotated[bool, Strict()]
Name = Annotated[str, Strict(), Field(min_length=1)]
Text = Annotated[str, Strict(), BeforeValidator(_as_text)]
AsList = BeforeValidator(_as_list)
Names = Annotated[tuple[Name, ...], AsList]
NameOrFalse = Annotated[Name | None, BeforeValidator(_false_as_unset)]

Number = Annotated[float, Strict()]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Range = Annotated[tuple[Number, Number], BeforeValidator(_two_ends), AfterValidator(_ascending)]

Whole = Annotated[int, Strict(), Field(ge=0), BeforeValidator(_whole)]
Count = Annotated[int, Strict(), Field(ge=1, lt=2**31), BeforeValidator(_whole)]
Seed = Annotated[int, Strict(), Field(ge=0, lt=2**32), BeforeValidator(_whole)]
