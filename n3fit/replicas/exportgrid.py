"""The `.exportgrid` file: a replica's partons at Q0, from which it is evolved."""

import functools
import re
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.flavours import PARTON_IDS, PARTONS_FROM_EVOLUTION
from n3fit.float_texts import float_texts

if TYPE_CHECKING:
    from n3fit.theory import TheoryCard

LABELS = "TBAR BBAR CBAR SBAR UBAR DBAR GLUON D U S C B T PHT".split()  # noqa: SIM905
#: YAML breaks a line at the first comma past column 80. Two of the columns are its indentation.
_FULL_LINE = re.compile(r"(.{78}[^,\n]*,) ")


def exportgrid_text(xf: Floats, replica: int, theory: "TheoryCard") -> str:
    """Return the file's text, from xf (196, 14) at `EXPORT_X` in the evolution basis."""
    partons = xf @ PARTONS_FROM_EVOLUTION.T
    for quark, threshold in enumerate(theory.thresholds, start=4):
        if threshold > theory.q0 and not (quark == 4 and theory.IC):
            partons[:, [PARTON_IDS.index(quark), PARTON_IDS.index(-quark)]] = 0
    # This is what `yaml.dump` would write, in a twentieth of its time.
    numbers, width = float_texts(partons.ravel(), _yaml_float), len(LABELS)
    rows = (", ".join(numbers[start : start + width]) for start in range(0, len(numbers), width))
    table = _FULL_LINE.sub(lambda line: f"{line[1]}\n  ", "\n".join(f"[{row}]" for row in rows))
    return (
        f"labels: [{', '.join(LABELS)}]\npdfgrid:\n- "
        + table.replace("\n[", "\n- [")
        + f"\nq20: {_yaml_float(float(theory.q0**2))}\nreplica: {replica}\n{_xgrid_text()}"
    )


@functools.cache
def _xgrid_text() -> str:
    from n3fit.xgrids import EXPORT_X

    return yaml.dump({"xgrid": EXPORT_X.tolist()}, Dumper=yaml.CSafeDumper, default_flow_style=None)


def _yaml_float(value: float) -> str:
    """YAML needs a point in each float, as in 1.0e-09 and .nan."""
    text = repr(value)
    if "." in text:
        return text
    return text.replace("e", ".0e").replace("nan", ".nan").replace("inf", ".inf")


def read_exportgrid(file: bytes) -> tuple[Floats, float, Floats]:
    """Return x, Q0² and the partons xf (len(x), 14). A malformed file raises one of `DAMAGE`."""
    text = file.decode().replace(".nan", "nan").replace(".inf", "inf")
    # YAML takes far longer over each number than NumPy does, so rows pass through it as text.
    quoted = re.sub(r"\[([^\[\]]*)\]", lambda row: f'"{row[1]}"', text)
    content = yaml.load(quoted, yaml.CBaseLoader)
    x = np.array(_items(content["xgrid"]), dtype=float)
    values = np.array([_items(row) for row in content["pdfgrid"]], dtype=float)
    labels = [str(label).strip(" '") for label in _items(content["labels"])]
    q20 = float(content["q20"])
    if x.ndim != 1 or len(x) < 4 or values.shape != (len(x), len(LABELS)):
        raise ValueError
    if not (q20 > 0 and x[0] > 0 and x[-1] == 1 and (np.diff(x) > 0).all()):
        raise ValueError
    return x, q20, values[:, [labels.index(label) for label in LABELS]]


def _items(row: Any) -> Any:
    return row.split(",") if isinstance(row, str) else row
