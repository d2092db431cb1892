"""The base class of every block of keys in a runcard."""

from collections.abc import Mapping
from typing import Any, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

_SALVAGING = object()
_BROKEN = object()


class Block(BaseModel):
    """Immutable, with no unknown keys. An empty value means that the key is not set."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def salvage(cls, content: Mapping[str, Any]) -> Self:
        """Return what is valid in a faulty block. Reading any other key is an AttributeError.

        This lets keys be checked against each other while an unrelated one is still wrong.
        """
        return cls.model_validate(content, context=_SALVAGING)

    @classmethod
    def inner(cls, key: str) -> "type[Block] | None":
        """Return the class of the block, or of the listed blocks, under `key`."""
        pending: list[Any] = [cls.model_fields[key].annotation] if key in cls.model_fields else []
        while pending:
            annotation = pending.pop()
            if isinstance(annotation, type) and issubclass(annotation, Block):
                return annotation
            pending += get_args(annotation)
        return None

    @model_validator(mode="before")
    @classmethod
    def _drop_unset_keys(cls, content: Any, info: ValidationInfo) -> Any:
        if not isinstance(content, Mapping):
            return content
        known = cls.model_fields
        given = {k: v for k, v in content.items() if v is not None or k not in known}
        if info.context is not _SALVAGING:
            return given
        required = {key: _BROKEN for key in known if known[key].is_required()}
        return required | {key: value for key, value in given.items() if key in known}

    @field_validator("*", mode="wrap")
    @classmethod
    def _mark_broken_value(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        try:
            return validate(value)
        except ValidationError:
            if info.context is _SALVAGING:
                return _BROKEN
            raise

    @model_validator(mode="after")
    def _forget_broken_values(self) -> Self:
        for key in [key for key, value in vars(self).items() if value is _BROKEN]:
            del vars(self)[key]
        return self
