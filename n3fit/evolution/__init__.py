"""DGLAP evolution from a theory's Q0, with that theory's settings. See docs/export.md."""

from n3fit.evolution.dglap import (
    QED_SECTORS,
    SECTORS,
    Evolver,
    evolver,
    interpolation,
    interpolation_in_q,
)
from n3fit.evolution.settings import (
    Q_MAX,
    Scale,
    beyond_hoppet,
    check_settings,
    require_eko,
    scale_at,
)

__all__ = [
    "QED_SECTORS",
    "Q_MAX",
    "SECTORS",
    "Evolver",
    "Scale",
    "beyond_hoppet",
    "check_settings",
    "evolver",
    "interpolation",
    "interpolation_in_q",
    "require_eko",
    "scale_at",
]
