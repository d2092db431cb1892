"""The theory card: the parameters with which a theory's FK tables were computed.

A card with `extends: ID` has the parameters of that theory, whose tables follow its own.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, TypeAdapter, ValidationError

from n3fit.data import package_folder
from n3fit.errors import InputError, listed, suggestion
from n3fit.resources import MissingResource, find_theory, parents_in
from n3fit.yaml_files import bad_keys, read_mapping

#: What a card that extends another says of itself. It takes all its other keys from that one.
OWN_KEYS = ("ID", "extends", "Comments", "tables")
_QED_KEYS = ("alphaqed", "Qedref")
_N3LO_KEYS = ("use_fhmruvv", "n3lo_ad_variation", "n3lo_cf_variation")
_Variation = Annotated[tuple[NonNegativeInt, ...], Field(min_length=7, max_length=7)]


@dataclass(frozen=True)
class TheoryCard:
    """The keys of a theory card that n3fit uses, spelt as in the file, except for `id` and `q0`.

    Masses and scales are in GeV. `read_card` returns one, and `dataclasses.replace` varies it.

    Example:
        >>> read_card(90000001).thresholds
        (1.51, 4.92, 172.5)
    """

    id: Annotated[int, Field(validation_alias="ID")]
    #: The scale Q, not Q², at which the tables take the PDF.
    q0: Annotated[PositiveFloat, Field(validation_alias="Q0")]
    #: The perturbative order; 0 is LO.
    PTO: int
    #: The heavy-quark scheme, such as FONLL-C.
    FNS: str
    #: 1 if charm is fitted, 0 if it is generated perturbatively.
    IC: Literal[0, 1]
    #: The masses of charm, bottom and top.
    mc: float
    mb: float
    mt: float
    #: The strong coupling at the scale `Qref`.
    alphas: float
    Qref: float
    #: How the evolution equations are solved: EXA (exactly) or TRN (truncated).
    ModEv: str
    #: A heavy quark becomes active at its mass times this.
    kcThr: float = 1.0
    kbThr: float = 1.0
    ktThr: float = 1.0
    #: The greatest number of active flavours.
    MaxNfPdf: int = 5
    #: The order in QED. Above 0 the proton has a photon.
    QED: Literal[0, 1, 2] = 0
    #: The rest matter only to evolution, which refuses values that it cannot honour.
    HQ: str = "POLE"
    XIF: float = 1.0
    XIR: float = 1.0
    SxRes: int = 0
    MaxNfAs: int | None = None
    nf0: int | None = None
    nfref: int | None = None
    IterEv: int | None = None
    PTO_matching: tuple[int, int] | None = None
    #: With QED, α at the scale `Qedref`, or else at `Qref`.
    alphaqed: float | None = None
    Qedref: PositiveFloat | None = None
    #: At N3LO, whether the splitting functions are approximated as by Falcioni, Herzog, Moch,
    #: Ruijl, Ueda, Vermaseren and Vogt, or else as by NNPDF (arXiv:2402.18635).
    use_fhmruvv: bool = True
    #: Which approximation of P_gg, P_gq, P_qg, P_qq, P_ns+, P_ns− and P_ns,v; 0 is the central one.
    n3lo_ad_variation: _Variation = (0,) * 7
    #: Which approximation of the massive coefficient functions at N3LO: −1, 0 or 1.
    n3lo_cf_variation: int = 0
    #: Whether helicity distributions are evolved. The caller sets this, and no card has the key.
    polarised: bool = False

    def __repr__(self) -> str:
        # Exported sets record a hash of this text.
        return f"TheoryCard({', '.join(f'{k}={v!r}' for k, v in self.recorded().items())})"

    @property
    def thresholds(self) -> tuple[float, float, float]:
        """The scales at which charm, bottom and top become active."""
        return self.mc * self.kcThr, self.mb * self.kbThr, self.mt * self.ktThr

    def recorded(self) -> dict[str, Any]:
        """Return the settings that a stored result records, less those that cannot matter.

        Example:
            >>> [key for key in ("mc", "alphaqed") if key in read_card(90000001).recorded()]
            ['mc']
        """
        matters = {_QED_KEYS: self.QED, _N3LO_KEYS: self.PTO >= 3, ("polarised",): self.polarised}
        idle = [key for keys, does in matters.items() if not does for key in keys]
        return {key: value for key, value in asdict(self).items() if key not in idle}


def find_card(theory_id: int) -> Path:
    """Return the `theory.yaml` in the theory's folder, or else its card in `nnpdf-data`."""
    with suppress(MissingResource):
        installed = find_theory(theory_id) / "theory.yaml"
        if installed.is_file():
            return installed
    packaged = package_folder() / "theory_cards" / f"{theory_id}.yaml"
    if packaged.is_file():
        return packaged
    folder = find_theory(theory_id)
    raise MissingResource(
        f"Theory {theory_id} has no card in nnpdf-data. Write one as {folder / 'theory.yaml'}."
    )


def whole_card(path: Path, text: str | None = None) -> dict[str, Any]:
    """Return the keys of the card `path`, or of its `text`, with those of a theory that it extends.

    A parameter may be repeated but not changed, since the other theory's tables would be wrong.
    """
    keys = read_mapping(path, text)
    parents = parents_in(keys, path)
    if not parents:
        return keys
    try:
        parent = whole_card(find_card(parents[0]))
    except MissingResource as error:
        raise MissingResource(f"{path} extends another theory. {error}") from None
    defaults = {field.name: field.default for field in fields(TheoryCard)}
    for key in keys.keys() - {*OWN_KEYS, *parent, *defaults}:
        if hint := suggestion(key, OWN_KEYS):
            raise InputError(f"{path}: unknown key {key!r}.{hint}")
    changed = [
        f"{key}: {value} in place of {parent.get(key, 'none')}"
        for key, value in keys.items()
        if key not in OWN_KEYS and value != parent.get(key, defaults.get(key))
    ]
    if changed:
        raise InputError(
            f"{path} extends theory {parents[0]}, whose tables would be wrong with "
            f"{listed(changed, 3)}. Remove that, or build a whole theory without `extends`."
        )
    return {key: value for key, value in parent.items() if key not in OWN_KEYS} | keys


def parse_card(keys: Mapping[str, Any], path: Path) -> TheoryCard:
    """Check the `keys` that were read from `path`."""
    if "polarised" in keys:
        raise InputError(
            f"{path}: remove the key polarised. A theory's tables tell whether they are polarised."
        )
    try:
        card = TypeAdapter(TheoryCard).validate_python(keys)
    except ValidationError as error:
        raise bad_keys(path, error) from None
    if card.QED and not card.alphaqed:
        raise InputError(f"{path} has QED: {card.QED}, but no alphaqed. Give α at the scale Qref.")
    return card


def read_card(theory_id: int) -> TheoryCard:
    """Read a theory's card. Those of NNPDF's theories are known even without their tables.

    Args:
        theory_id: The theory's number, as in a runcard's `theoryid`.

    Returns:
        The card in the theory's folder, or else the one in `nnpdf-data`.

    Example:
        >>> card = read_card(90000001)
        >>> card.q0, card.PTO, card.FNS
        (1.65, 2, 'FONLL-C')
    """
    path = find_card(theory_id)
    card = parse_card(whole_card(path), path)
    if card.id != theory_id:
        raise InputError(f"{path} has ID {card.id}, not {theory_id}. Is it another theory's card?")
    return card
