"""Make the embedded theories and sets again:  python theory_grids/rebuild.py FOLDER [polarised]

This needs the extra `theory`. Copy FOLDER/theories/theory_9* and FOLDER/pdfs here afterwards.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import yaml

import n3fit
from n3fit.building.job import build_theory
from n3fit.pdf.lhagrid import MemberFile, info_path, info_text, member_path, read_info
from n3fit.runcard import as_mapping
from n3fit.xgrids import X_MIN, lambert_grid

HERE, REPLICAS = Path(__file__).parent, 40
#: A polarised fit takes its sets only at Q0 = 1 GeV, so these few nodes keep them small.
LOW_SCALES, COARSE_X = (1.0, 1.15, 1.3, 1.5), lambert_grid(X_MIN, 20, 90)


def without_t0(name):
    """Without a t0 set a fit finds its own, so nothing comes from an earlier PDF."""
    card = as_mapping(n3fit.load_runcard(name))
    del card["datacuts"]["t0pdfset"]
    return card


def unpolarised(folder):
    build_theory(HERE / "theory.yaml", into=folder)
    name = "n3fit_dis_t0"
    fitted = n3fit.run(without_t0("dis"), REPLICAS, folder / name, report=False).export()
    kept = folder / "pdfs" / name
    kept.mkdir(parents=True, exist_ok=True)
    shutil.copy(member_path(fitted, 0), kept)
    keys = {"NumMembers": 1, "SetDesc": f"The mean of {REPLICAS} replicas of n3fit's dis.yml"}
    info_path(kept).write_text(info_text(read_info(fitted) | keys), encoding="utf-8")


def polarised(folder):
    build_theory(HERE / "polarised.yaml", "polarised", into=folder)
    # The bound is a fit of the unpolarised data, with the same order, scheme and Q0.
    card = without_t0("dis") | {"theory": {"theoryid": 2}, "solver": "gauss-newton"}
    card["fitting"] = {"fitbasis": "NN31PC", "basis": card["fitting"]["basis"][:-1]}
    card["parameters"]["nodes_per_layer"][-1] = 7
    # At NLO, FONLL-A does not describe HERA's heavy quarks.
    card["dataset_inputs"] = [
        each for each in card["dataset_inputs"] if "EAVG" not in each["dataset"]
    ]
    for entry in card["dataset_inputs"]:
        entry.pop("cfac", None)  # These are of the next order.
    keys = yaml.safe_load((HERE / "polarised.yaml").read_bytes()) | {"ID": 2}
    build_theory(keys, card, into=folder)
    text = "An NLO fit of n3fit's dis.yml, as the unpolarised set of polarised.yml"
    keep_low_scales(card, folder, "n3fit_nlo_bound", text, REPLICAS)
    text = f"The mean of {REPLICAS} replicas of n3fit's polarised.yml: helicity distributions xΔf"
    keep_low_scales(without_t0("polarised"), folder, "n3fit_polarised_t0", text, 0)


def keep_low_scales(card, folder, name, description, replicas):
    """Fit a runcard, and write its mean and so many replicas as a small set."""
    fit = n3fit.run(card, REPLICAS, folder / name, report=False)
    info, kept = read_info(fit.export()), folder / "pdfs" / name
    kept.mkdir(parents=True, exist_ok=True)
    xf = fit.partons(COARSE_X, np.array(LOW_SCALES)[:, None])
    for number, values in enumerate([xf.mean(axis=0), *xf[:replicas]]):
        file = MemberFile.from_partons(
            COARSE_X, [(q, 3) for q in LOW_SCALES], values, number or None
        )
        member_path(kept, number).write_text(file.text())
    keys = {key: value for key, value in info.items() if not key.startswith("N3fit")}
    keys |= {"NumMembers": 1 + replicas, "SetDesc": description, "QMax": LOW_SCALES[-1]}
    info_path(kept).write_text(info_text(keys), encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os.environ["N3FIT_PATH"] = str(root := Path(sys.argv[1]).absolute())
    (polarised if sys.argv[2:] == ["polarised"] else unpolarised)(root)
