"""Compare our theory covariances with those that NNPDF's `vp-setupfit` writes.

    python benchmarks/compare_theory_covariance.py --peer-activate DIR/activate --work FOLDER

It builds a small theory with its eight scale variations and two of α_s. NNPDF takes its varied
theories from a table of its own, so these tables are also installed under the numbers of its family
708. That theory has only DIS: `--jets CARD` also compares the power corrections on a runcard of
yours, whose theory and t0 set both programs have. `--ihou` compares only the prescriptions for
incomplete higher orders, on made-up theories: the embedded tables, with random K-factors. Each line
ends with the largest difference of two entries S_ij, divided by √(S_ii S_jj).
"""

import argparse
import csv
import os
import shutil
from pathlib import Path

import numpy as np
import yaml
from pineappl.fk_table import FkTable
from speed import peer_command, timed

from n3fit.building.job import build_theory
from n3fit.data import find_entry
from n3fit.fit.setup_files import set_up_fit
from n3fit.resources import embedded_folder, runcards_folder
from n3fit.runcard import parse_runcard, read_unchecked
from n3fit.runcard.studies import SCALE_PRESCRIPTIONS

THEORY_ID = 9_000_002
#: The last digits of our variations, and NNPDF's number for the same scales or α_s.
FAMILY = {"": 708, 1: 712, 2: 704, 3: 711, 4: 705, 5: 709, 6: 707, 7: 710, 8: 706}
FAMILY |= {1200: 809, 1160: 806}
DATASETS = (
    "SLAC_NC_NOTFIXED_P_EM-F2", "SLAC_NC_NOTFIXED_D_EM-F2", "NMC_NC_NOTFIXED_EM-F2",
    "HERA_CC_318GEV_EP-SIGMARED",
)  # fmt: skip
PRESCRIPTIONS = (*SCALE_PRESCRIPTIONS, "alphas 0118 0120 0116")
#: A theory of NNPDF's that has each prescription.
IHOU = {"dis ihou": 1000, "3pt hadronic": 1000, "3pt missing": 722, "fhmruvv ihou": 1000}
IHOU |= {"ad ihou": 722}
#: Some points lie beyond these nodes, and the widths are large enough to bend the ratio's shift.
FUNCTIONS = {
    "f2p": {"nodes": [0.02, 0.1, 0.5, 0.7], "yshift": [0.5, 1.0, 2.0, 3.0]},
    "f2d": {"nodes": [0.0, 0.3, 1.0], "yshift": [0.4, 1.5, 0.0]},
    "dis_cc": {"nodes": [0.0, 0.1, 1.0], "yshift": [0.3, 0.6, 0.9]},
    "Hj": {"nodes": [0.25, 1.5, 2.75], "yshift": [2.0, 3.0, 5.0]},
    "H2j_ystar": {"nodes": [0.0, 1.0, 3.0], "yshift": [2.0, 3.0, 5.0]},
    "H2j_ymax": {"nodes": [0.25, 1.0, 2.25], "yshift": [1.0, 3.0, 4.0]},
}
BOOST = {"H2j_yb": {"nodes": [0.0, 2.0], "yshift": [0.7, 1.1]}}
TABLE = "tables/datacuts_theory_theorycovmatconfig_{}.csv"


def read(path: Path) -> np.ndarray:
    """Return a table, sorted by dataset and point."""
    rows = [row for row in csv.reader(path.open(), delimiter="\t") if row[2].isdecimal()]
    order = sorted(range(len(rows)), key=lambda n: rows[n][1:3])
    return np.array([row[3:] for row in rows], float)[np.ix_(order, order)]


def power_corrections(functions: dict) -> dict:
    return {
        "point_prescriptions": ["power corrections"],
        "pc_parameters": functions,
        "pc_included_procs": ["DIS NC", "DIS CC", "JETS", "DIJET"],
        "pc_excluded_datasets": [],
    }


def compare(name: str, card: dict, config: dict, peer_id: int, peer: list[str]) -> None:
    """Let both programs write their tables. `peer` is the start of NNPDF's command."""
    # NNPDF's table of the whole covariance has the theory's only if this is spelt out.
    config = config | {"pdf": card["datacuts"]["t0pdfset"], "use_thcovmat_in_fitting": True}
    card = card | {"theorycovmatconfig": config, "diagonal_basis": False}
    Path(f"ours_{name}.yml").write_text(yaml.safe_dump(card))
    Path(f"nnpdf_{name}.yml").write_text(yaml.safe_dump(card | {"theory": {"theoryid": peer_id}}))
    timed([*peer, "vp-setupfit", f"nnpdf_{name}.yml", "--no-eko-download"], Path.cwd())
    set_up_fit(f"ours_{name}.yml")
    for path in sorted(Path(f"ours_{name}").glob(TABLE.format("*"))):
        if (other := Path(f"nnpdf_{name}/tables/{path.name}")).exists():
            found, expected = read(path), read(other)
            # A point without a power correction must have none in ours either.
            sizes = np.sqrt(expected.diagonal()).clip(1e-100)
            error = np.max(abs(found - expected) / np.outer(sizes, sizes))
            print(f"{name:22}{path.stem:58}{len(found):5} points {error:9.1e}")


def build_variations(card: dict, work: Path) -> None:
    Path("data.yml").write_text(yaml.safe_dump(card))
    theory = read_unchecked(embedded_folder() / "theory.yaml").content
    theory |= {"ID": THEORY_ID, "PTO": 1, "FNS": "ZM-VFNS", "TMC": 0}
    Path("theory.yaml").write_text(yaml.safe_dump(theory))
    build_theory("theory.yaml", ["data.yml"], into=work, scale_variations=9, alphas=[0.12, 0.116])
    for digits, number in FAMILY.items():
        source = f"theories/theory_{THEORY_ID}{digits}/fastkernel"
        shutil.copytree(source, f"peer/theory_{number}/fastkernel", dirs_exist_ok=True)


def make_up_theories(card: dict) -> None:
    """Install the embedded tables under NNPDF's numbers, each with K-factors of its own."""
    source, random = embedded_folder() / "theories/theory_90000001", np.random.default_rng(1)
    parsed = parse_runcard(card)
    specs = [find_entry(parsed, entry).theory for entry in parsed.dataset_inputs]
    stems = {stem for spec in specs for stems in spec.operands for stem in stems}
    for number in (*range(722, 798), *range(1000, 1027)):
        tables, folder = (Path(f"theories/theory_{number}", n) for n in ("fastkernel", "cfactor"))
        for each in (tables, folder):
            each.mkdir(parents=True, exist_ok=True)
        for stem in sorted(stems):
            table = shutil.copy(source / f"fastkernel/{stem}.pineappl.lz4", tables)
            bins = FkTable.read(str(table)).bins()
            lines = "".join(f"{factor} 0\n" for factor in random.normal(1, 0.02, bins))
            (folder / f"CF_QCD_{stem}.dat").write_text(f"****\nRandom\n****\n{lines}")
    for entry in card["dataset_inputs"]:
        entry["cfac"] = ["QCD"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-activate", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder")
    parser.add_argument("--jets", type=Path, metavar="CARD", help="a runcard with jets")
    parser.add_argument("--ihou", action="store_true", help="the incomplete higher orders")
    arguments = parser.parse_args()
    jets = arguments.jets and read_unchecked(arguments.jets).content
    activate, work = arguments.peer_activate.resolve(), arguments.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    os.environ["N3FIT_PATH"] = os.pathsep.join(filter(None, [str(work), os.getenv("N3FIT_PATH")]))

    card = read_unchecked(runcards_folder() / "dis.yml").content
    card = {
        key: card[key]
        for key in card
        if key not in ("positivity", "integrability", "added_filter_rules")
    }
    card["dataset_inputs"] = [d for d in card["dataset_inputs"] if d["dataset"] in DATASETS]
    card["parameters"] |= {"layer_type": "dense", "dropout": 0.0}
    card["datacuts"] |= {"q2min": 11.0, "w2min": 4.0}
    card |= {"theory": {"theoryid": THEORY_ID}}
    if arguments.ihou:
        make_up_theories(card)
    else:
        build_variations(card, work)
    servers = ("fit", "hyperscan", "theory", "eko", "photon_qed", "lhapdf", "nnpdf_pdfs")
    theories = work / ("theories" if arguments.ihou else "peer")
    profile = {"nnpdf_share": str(work / "share"), "theories_path": str(theories)}
    Path("profile.yaml").write_text(yaml.safe_dump(profile | {f"{s}_urls": [] for s in servers}))
    sets = embedded_folder() / "pdfs"
    variables = f"NNPDF_PROFILE_PATH={work / 'profile.yaml'}", f"LHAPDF_DATA_PATH={sets}"

    peer = peer_command(activate, "env", *variables)
    if arguments.ihou:
        for name, number in IHOU.items():
            own, config = card | {"theory": {"theoryid": number}}, {"point_prescriptions": [name]}
            compare(name.replace(" ", "_"), own, config, number, peer)
        return

    cases = {name.replace(" ", "_"): {"point_prescriptions": [name]} for name in PRESCRIPTIONS}
    cases["power_corrections"] = power_corrections(FUNCTIONS)
    table = Path("nnpdf_9_point") / TABLE.format("theory_covmat_custom")
    cases["user"] = {"user_covmat_path": str(table), "mult_factor": 2.0}
    for name, config in cases.items():
        compare(name, card, config, FAMILY[""], peer)
    if jets:
        for name, functions in (("jets", FUNCTIONS), ("jets_with_yb", FUNCTIONS | BOOST)):
            config = power_corrections(functions)
            compare(name, jets, config, jets["theory"]["theoryid"], peer_command(activate))


if __name__ == "__main__":
    main()
