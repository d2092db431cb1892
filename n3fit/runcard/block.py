"""What the schema is built from: the base class of a block of keys, and the kinds of value.

None of the kinds reads text or `true` as a number.
"""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Strict,
    model_validator,
)

from n3fit.errors import suggestion


class RuncardBlock(BaseModel):
    """A block of keys: immutable, with no unknown keys. An empty value leaves a key unset."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def inner(cls, key: str) -> "type[RuncardBlock] | None":
        """Return the class of the block, or of the listed blocks, under `key`."""
        pending: list[Any] = [cls.model_fields[key].annotation] if key in cls.model_fields else []
        while pending:
            annotation = pending.pop()
            if isinstance(annotation, type) and issubclass(annotation, RuncardBlock):
                return annotation
            pending += get_args(annotation)
        return None

    @classmethod
    def all_blocks(cls, path: tuple[str, ...] = ()) -> "dict[tuple[str, ...], type[RuncardBlock]]":
        """Return this class, and that of every block within it, by the keys that lead there."""
        blocks = {path: cls}
        for key in cls.model_fields:
            if inner := cls.inner(key):
                blocks |= inner.all_blocks((*path, key))
        return blocks

    @model_validator(mode="before")
    @classmethod
    def _drop_unset_keys(cls, content: Any) -> Any:
        if not isinstance(content, Mapping):
            return content
        # An unknown key stays even if it is empty, so that it is reported.
        return {k: v for k, v in content.items() if v is not None or k not in cls.model_fields}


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
