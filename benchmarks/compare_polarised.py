"""Compare the predictions and the χ² of the runcard `polarised` with those of NNPDF 4.1.5.

    python benchmarks/compare_polarised.py --peer-activate DIR/activate --work FOLDER

Both programs read the embedded tables, and made-up ones for three of RHIC's spin asymmetries. The
script runs itself in NNPDF's environment for that program's part.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml

THEORY_ID, PDF = 41_100_010, "n3fit_polarised_t0"
#: For each dataset, which legs of its numerator are polarised.
RHIC = {
    "STAR_WMWP_510GEV_WM-AL": (True, False),
    "STAR_WMWP_510GEV_WP-AL": (False, True),
    "STAR-2013_1JET_510GEV_ALL": (True, True),
}


def nnpdf_part(card: dict) -> dict:
    from validphys.api import API
    from validphys.convolution import central_predictions

    common = card["theory"] | card["datacuts"] | {"use_cuts": "internal", "pdf": PDF}
    pdf = API.pdf(**common)
    specs = [API.dataset(dataset_input=entry, **common) for entry in card["dataset_inputs"]]
    data = np.concatenate([spec.load_commondata().central_values for spec in specs])
    specs += [API.posdataset(posdataset=e, **common) for e in card["positivity"]["posdatasets"]]
    found = {spec.name: central_predictions(spec, pdf).to_numpy().ravel() for spec in specs}
    residuals = data - np.concatenate(list(found.values()))[: len(data)]
    matrix = API.dataset_inputs_covmat_from_systematics(
        dataset_inputs=card["dataset_inputs"], **common
    )
    found["chi2"] = np.array([residuals @ np.linalg.solve(matrix, residuals)])
    return {name: values.tolist() for name, values in found.items()}


def write_theory(folder: Path) -> None:
    from n3fit.data import find_dataset
    from n3fit.resources import find_theory

    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.toy import write_fk_table

    shutil.copytree(find_theory(90_000_101) / "fastkernel", folder / "fastkernel")
    x, random = np.geomspace(0.02, 0.5, 6), np.random.default_rng(1)
    channels = [[100, 21], [21, 100], [103, 100], [21, 21], [100, 108]]
    for name, legs in RHIC.items():
        info = find_dataset(name)
        for (stem,), kinds in zip(info.theory.operands, (legs, False), strict=True):
            kernel = random.uniform(size=(info.ndata, len(channels), len(x), len(x)))
            path = folder / "fastkernel" / f"{stem}.pineappl.lz4"
            write_fk_table(path, x, channels, kernel, q0=1.0, polarized=kinds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-activate", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="a new scratch folder")
    arguments = parser.parse_args()
    import n3fit
    from n3fit.resources import embedded_folder
    from n3fit.runcard import as_mapping

    work = arguments.work.resolve()
    write_theory(work / "theories" / f"theory_{THEORY_ID}")
    card = as_mapping(n3fit.load_runcard("polarised"))
    card["dataset_inputs"] += [{"dataset": name} for name in RHIC]
    # Outside a fit, NNPDF's bound has no uncertainty.
    card |= {"theory": {"theoryid": THEORY_ID}, "positivity_bound": {"n_std": 0}}
    (work / "card.json").write_text(json.dumps(card))
    profile = {"nnpdf_share": str(work / "share"), "theories_path": str(work / "theories")}
    servers = ("fit", "hyperscan", "theory", "eko", "photon_qed", "lhapdf", "nnpdf_pdfs")
    (work / "profile.yaml").write_text(yaml.safe_dump(profile | {f"{s}_urls": [] for s in servers}))
    variables = (
        f"NNPDF_PROFILE_PATH={work}/profile.yaml",
        f"LHAPDF_DATA_PATH={embedded_folder()}/pdfs",
    )
    script = 'unset PYTHONPATH; source "$0" && exec env "$@"'
    command = [*variables, "python", __file__, "--in-nnpdf", work]
    subprocess.run(["bash", "-c", script, arguments.peer_activate, *command], check=True)

    os.environ["N3FIT_PATH"] = str(work)
    ours = n3fit.predict(card, PDF)
    found = {name: each.prediction for name, each in (ours.datasets | ours.constraints).items()}
    found["chi2"] = ours.total.chi2_exp
    for name, expected in json.loads((work / "nnpdf.json").read_text()).items():
        error = np.max(abs(found[name] - np.array(expected))) / np.max(np.abs(expected))
        print(f"{name:44}{len(expected):5} {error:9.1e}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in-nnpdf"]:
        folder = Path(sys.argv[2])
        answer = nnpdf_part(json.loads((folder / "card.json").read_text()))
        (folder / "nnpdf.json").write_text(json.dumps(answer))
    else:
        main()
