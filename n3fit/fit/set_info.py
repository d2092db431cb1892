"""The keys of an exported set's `.info` file."""

from importlib.metadata import version
from typing import Any

from n3fit.evolution import Evolver
from n3fit.flavours import PHOTON_FIRST_IDS
from n3fit.pdf.keys import FORMAT_VERSION, OWN_ALPHAS_KEY
from n3fit.replicas.stored import StoredFit

#: Stands for `NumMembers` until the replicas have been selected.
UNKNOWN_SIZE = "REPLACE_NREP"


def set_info(fit: StoredFit, evolution: Evolver) -> dict[str, Any]:
    """Return the keys of the `.info` file."""
    theory, card = evolution.theory, fit.runcard()
    q = [float(f"{scale.q:.6e}") for scale in evolution.scales]
    description = " ".join(str(card.get("description") or fit.name).split())
    description += ": helicity distributions xΔf" * theory.polarised
    couplings = {replica.parameters.get("alphas") for replica in fit.replicas}
    entries = card.get("dataset_inputs")
    datasets = [
        str(entry.get("dataset") if isinstance(entry, dict) else entry)
        for entry in (entries if isinstance(entries, list) else [])
    ]
    return {
        "SetDesc": f"{description} (member 0 is the mean of the replicas)",
        "SetIndex": 0,
        "Authors": "",
        "Reference": "",
        "Format": "lhagrid1",
        "DataVersion": 1,
        "NumMembers": UNKNOWN_SIZE,
        "Particle": 2212,
        "Flavors": list(PHOTON_FIRST_IDS),
        "ForcePositive": 0,
        "ErrorType": "replicas",
        "FlavorScheme": "variable",
        "NumFlavors": evolution.scales[-1].nf,
        "OrderQCD": theory.PTO,
        "XMin": float(f"{evolution.x[0]:.6e}"),
        "XMax": 1.0,
        "QMin": min(q),
        "QMax": max(q),
        # LHAPDF's only place for the coupling's reference scale.
        "MZ": theory.Qref,
        "MUp": 0.0,
        "MDown": 0.0,
        "MStrange": 0.0,
        "MCharm": theory.mc,
        "MBottom": theory.mb,
        "MTop": theory.mt,
        "ThresholdCharm": theory.thresholds[0],
        "ThresholdBottom": theory.thresholds[1],
        "ThresholdTop": theory.thresholds[2],
        "AlphaS_MZ": theory.alphas,
        "AlphaS_OrderQCD": theory.PTO,
        "AlphaS_Type": "ipol",
        "AlphaS_Qs": q,
        "AlphaS_Vals": evolution.alphas.tolist(),
        "N3fitFormatVersion": FORMAT_VERSION,
        "N3fitVersion": version("n3fit"),
        "N3fitTheory": theory.id,
        "N3fitQ0": theory.q0,
        "N3fitEvolution": evolution.method,
        "N3fitDatasets": datasets,
        **({OWN_ALPHAS_KEY: True} if len(couplings) > 1 else {}),
        **({"OrderQED": theory.QED} if theory.QED else {}),
    }
