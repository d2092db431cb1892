"""A theory card, with the keys that building its tables needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from n3fit.building.definitions import Definition
from n3fit.errors import InputError, naming
from n3fit.evolution import beyond_hoppet, check_settings
from n3fit.files import digest
from n3fit.resources import find_operator, installed_theories
from n3fit.theory import (
    CENTRAL,
    OWN_KEYS,
    TheoryCard,
    alphas_id,
    alphas_theories,
    find_card,
    find_variations,
    parse_card,
    varied_id,
    whole_card,
)
from n3fit.yaml_files import bad_keys, read_mapping

Factor = Annotated[float, Field(ge=0.25, le=4)]
#: (XIF, XIR) of the varied theories. A prescription of n points takes the first n − 1.
VARIATIONS = ((2, 2), (0.5, 0.5), (2, 1), (0.5, 1), (1, 2), (1, 0.5), (2, 0.5), (0.5, 2))
#: The perturbative orders at which each scheme is defined.
SCHEMES = {
    "ZM-VFNS": (0, 1, 2, 3), "FONLL-A": (0, 1), "FONLL-B": (1,), "FONLL-C": (2,), "FONLL-E": (3,),
}  # fmt: skip


class BuildCard(BaseModel):
    """Spelt as in the file. The keys that only evolution reads are in `TheoryCard`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    ID: NonNegativeInt
    extends: NonNegativeInt | None = None
    PTO: Literal[0, 1, 2, 3]
    FNS: Literal["ZM-VFNS", "FONLL-A", "FONLL-B", "FONLL-C", "FONLL-E"]
    IC: Literal[0, 1]
    mc: PositiveFloat
    mb: PositiveFloat
    #: μR/Q and μF/Q.
    XIR: Factor = 1.0
    XIF: Factor = 1.0
    TMC: Literal[0, 1, 2, 3]
    MP: PositiveFloat
    MZ: PositiveFloat
    MW: PositiveFloat
    GF: PositiveFloat
    SIN2TW: Annotated[float, Field(gt=0, lt=1)]
    #: The moduli, row by row.
    CKM: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1)], ...], Field(min_length=9, max_length=9)
    ]
    #: Where μF is varied: `expanded` in the evolution, and `unvaried` in the cross sections.
    ModSV: str | None = None
    QED: Literal[0, 1, 2] = 0
    #: Which approximation of the massive terms at N3LO. `TheoryCard` records it, where it matters.
    n3lo_cf_variation: Annotated[Literal[-1, 0, 1], Field(exclude=True)] = 0
    #: These are here to refuse what they could ask for.
    DAMP: Literal[0] = 0
    PTODIS: int | None = None
    #: Definitions of further tables, by the names that datasets list under `FK_tables`.
    tables: dict[str, Definition] = {}

    @field_validator("CKM", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return value.split() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.PTO not in SCHEMES[self.FNS]:
            fitting = [name for name, orders in SCHEMES.items() if self.PTO in orders]
            raise ValueError(f"with PTO: {self.PTO}, FNS must be {' or '.join(fitting)}")
        if self.PTODIS not in (None, self.massive_order):
            raise ValueError("PTODIS follows from PTO and FNS: remove it")
        if self.XIF != 1 and self.ModSV not in (None, "unvaried", "expanded"):
            raise ValueError("with XIF, ModSV must be expanded or unvaried")
        if self.PTO == 3 and self.in_cross_sections.XIF != 1:
            raise ValueError("at N3LO, μF is varied only in the evolution: set ModSV: expanded")
        if self.QED and self.varies_evolution:
            raise ValueError(
                "with QED, μF is varied only in the cross sections: use ModSV: unvaried"
            )
        return self

    @property
    def varies_evolution(self) -> bool:
        """Whether μF is varied in the evolution, and not in the cross sections."""
        return self.XIF != 1 and self.ModSV == "expanded"

    @property
    def in_cross_sections(self) -> Self:
        """The card as the cross sections see it."""
        return self.model_copy(update={"XIF": 1.0}) if self.varies_evolution else self

    @property
    def massive_order(self) -> int:
        """The power of α_s up to which the massive coefficient functions are taken."""
        return 2 if self.FNS == "FONLL-B" else self.PTO


@dataclass(frozen=True)
class TheoryFile:
    """A card's file, as evolution and as the cross sections read it."""

    path: Path
    #: What the built theory keeps as its card.
    text: str
    evolution: TheoryCard
    card: BuildCard

    @property
    def physics(self) -> dict[str, Any]:
        """The settings on which the tables depend."""
        return self.evolution.recorded() | self.card.model_dump(exclude={"tables", "extends"})

    def central_evolution(self, *, polarised: bool = False) -> TheoryCard:
        """Return the card by which the PDFs evolve, or their helicities, at the central scales."""
        return replace(self.evolution, XIR=1.0, XIF=1.0, polarised=polarised)

    @cached_property
    def evolves_as(self) -> int:
        """The installed theory whose operator serves. A new one cannot yet lead to its parent's."""
        own, parent = self.card.ID, self.card.extends
        return own if parent is None or find_operator(own) else parent

    @cached_property
    def operator_digest(self) -> str | None:
        """The hash of the theory's precomputed evolution operator, if one is installed."""
        operator = find_operator(self.evolves_as)
        return digest(operator) if operator else None

    def scale_variations(self, points: int, expanded: bool = False) -> list["TheoryFile"]:
        """Return the first `points` − 1 variations of the scales, whose IDs gain a digit."""
        if points > 1 and (self.card.XIF, self.card.XIR) != (1, 1):
            raise InputError(f"{self.path}: scale variations start from XIF: 1 and XIR: 1.")
        scheme = "expanded" if expanded or self.card.ModSV == "expanded" else "unvaried"
        if not expanded and (built := built_scheme(self.card.ID)):
            scheme = built
        theories, parent = [], self.card.extends
        for digit, (xif, xir) in enumerate(VARIATIONS[: points - 1], start=1):
            keys: dict[str, Any] = {"ModSV": scheme, "XIF": float(xif), "XIR": float(xir)}
            if parent is not None:
                keys = {"extends": self._varied_parent(parent, (xif, xir))}
            theories.append(self._changed(varied_id(self.card.ID, digit), keys))
        return theories

    def alphas_variations(self, values: Sequence[float]) -> list["TheoryFile"]:
        """Return this theory at those of the `values` of α_s that are not its own."""
        theories, parent = [], self.card.extends
        for value in dict.fromkeys(map(float, values)):
            if not (0 < value < 1 and round(value, 4) == value):
                raise InputError(f"`alphas=` takes values such as 0.1165, and not {value}.")
            if value != self.evolution.alphas:
                keys: dict[str, Any] = {"alphas": value}
                if parent is not None:
                    with naming(f"The variations of {self.path} extend those of theory {parent}"):
                        keys = {"extends": alphas_theories(parent, [value])[0]}
                theories.append(self._changed(alphas_id(self.card.ID, value), keys))
        return theories

    def _changed(self, number: int, changes: Mapping[str, Any]) -> "TheoryFile":
        keys = read_mapping(self.path, self.text)
        if self.card.extends is not None:
            keys = {key: value for key, value in keys.items() if key in OWN_KEYS}
        return _parse(self.path, yaml.safe_dump({**keys, **changes, "ID": number}, sort_keys=False))

    def _varied_parent(self, parent: int, scales: tuple[float, float]) -> int:
        with naming(f"The variations of {self.path} extend those of theory {parent}"):
            found = find_variations(parent, [scales], ())
            if found[CENTRAL] != parent:
                raise InputError(f"they belong to theory {found[CENTRAL]}, so extend that one.")
        return found[scales]


def built_scheme(theory_id: int) -> str | None:
    """Return the `ModSV` of any scale variations that are built, which new tables must keep."""
    first = varied_id(theory_id, 1)
    return whole_card(find_card(first)).get("ModSV") if first in installed_theories() else None


def read_theory(card: Path | Mapping[str, Any]) -> TheoryFile:
    """Read and check a theory card, from its file or its keys."""
    if isinstance(card, Mapping):
        try:
            return _parse(Path("the theory card"), yaml.safe_dump(dict(card), sort_keys=False))
        except yaml.YAMLError:
            raise InputError("A theory card holds only numbers, text, lists and dicts.") from None
    read_mapping(card)  # This gives the error for a file that cannot be read.
    return _parse(card, card.read_text(encoding="utf-8-sig", errors="replace"))


def _parse(path: Path, text: str) -> TheoryFile:
    keys = whole_card(path, text)
    known = {*BuildCard.model_fields, *TheoryCard.__annotations__, "Q0"} - {"id", "q0"}
    # Cards hold many keys for other programs, so only a slip of case can be told from those.
    spellings = {name.casefold(): name for name in known}
    for key in sorted(keys.keys() - known):
        if key.casefold() in spellings:
            raise InputError(f"{path}: write {spellings[key.casefold()]} for {key}.")
    try:
        card = BuildCard.model_validate(keys)
    except ValidationError as error:
        raise bad_keys(path, error) from None
    theory = TheoryFile(path, text, parse_card(keys, path), card)
    check_settings(theory.central_evolution())
    if card.varies_evolution and (obstacle := beyond_hoppet(theory.evolution)):
        raise InputError(f"{path}: ModSV: expanded is not computed with {obstacle}. Use unvaried.")
    return theory
