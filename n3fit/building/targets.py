"""Nuclear targets, as mixtures of free protons and neutrons."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

#: Z/A. That of iron is the average over NuTeV's calorimeter.
TARGETS = {
    "proton": 1.0, "neutron": 0.0, "isoscalar": 0.5, "iron": 23.403 / 49.618, "lead": 82 / 208,
}  # fmt: skip


def _share(target: Any) -> Any:
    if isinstance(target, str) and target not in TARGETS:
        raise ValueError(f"give Z/A or one of {', '.join(TARGETS)}")
    return TARGETS[target] if isinstance(target, str) else target


#: Z/A, which may be given as one of `TARGETS`.
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_share)]
