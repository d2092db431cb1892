"""The part of the photon that comes from measured structure functions, and not from the PDFs.

It has the elastic form factors of A1, the resonances of CLAS and the continuum at low Q² of HERMES
(GD11-P). The package fiatlux (arXiv:1712.07053) has those fits. It is given structure functions
that vanish where the PDFs would supply them, so that this part is all that it returns.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from n3fit.arrays import Floats
from n3fit.photon.child import in_child
from n3fit.photon.formula import LEAST_Q, LUX_SCALE, NODES, PROTON_MASS, running_alpha
from n3fit.theory import TheoryCard

FIATLUX = "fiatlux>=0.1.5,<0.2"
#: The central choices of LUXqed, in the keys of fiatlux.
_SETTINGS = {
    "apfel": False,
    "verbose": False,
    "qed_running": True,
    "q2_max": 1e8,
    "eps_rel": 0.1,
    "mproton": PROTON_MASS,
    "mum_proton": 2.792847,
    "elastic_param": "A1_world_pol_spline",
    "elastic_electric_rescale": 1,
    "elastic_magnetic_rescale": 1,
    "inelastic_param": "LHAPDF_Hermes_ALLM_CLAS",
    "lhapdf_transition_q2": LEAST_Q**2,
    "rescale_r_twist4": 0,
    "rescale_r": 1,
    "allm_limits": 0,
    "rescale_non_resonance": 1,
    "rescale_resonance": 1,
    "use_mu2_as_upper_limit": False,
    "q2min_inel_override": 0,
    "q2max_inel_override": 1e300,
}
#: A structure function of x and Q.
StructureFunction = Callable[[float, float], float]


def measured_part(theory: TheoryCard) -> Floats:
    """Return that part of xγ at `LUX_SCALE`, on `NODES` without the last."""
    task = partial(fiatlux_photon, theory, NODES[:-1], _nothing, _nothing, _nothing)
    return in_child("fiatlux", task)


def fiatlux_photon(
    theory: TheoryCard,
    x: Floats,
    f2: StructureFunction,
    fl: StructureFunction,
    f2_lo: StructureFunction,
    precision: float = 1e-3,
) -> Floats:
    """Return fiatlux's xγ at `LUX_SCALE`. It prints a banner, and may end the process."""
    lux = _start(precision)
    lux.PlugAlphaQED(running_alpha(theory), theory.Qedref or theory.Qref)
    lux.PlugStructureFunctions(f2, fl, f2_lo)
    return np.array([lux.EvaluatePhoton(each, LUX_SCALE**2).total for each in x])


def _start(precision: float) -> Any:
    import fiatlux

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "settings.yml")
        file.write_text(yaml.safe_dump(_SETTINGS | {"eps_base": precision}))
        return fiatlux.FiatLux(str(file))


def _nothing(x: float, q: float) -> float:
    return 0.0
