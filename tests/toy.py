"""A tiny self-made world: a theory, datasets and a PDF set, so that tests need no downloads.

    card = write_toy(folder)    # then set N3FIT_PATH to the folder

The tables are smooth kernels, not QCD. The data are the toy PDF's predictions plus noise.
"""

import shutil
from functools import partial

import numpy as np
import yaml
from pineappl import boc, convolutions, interpolation
from pineappl.fk_table import FkTable
from pineappl.grid import Grid
from pineappl.pids import PidBasis
from pineappl.subgrid import ImportSubgridV1
from scipy.special import beta

from n3fit.flavours import EVOLUTION, EVOLUTION_IDS, PARTON_IDS, PARTONS_FROM_EVOLUTION
from n3fit.pdf.lhagrid import MemberFile
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.runcard import as_runcard

THEORY_ID = 99_000_900
Q0 = 1.65
THEORY_CARD = {
    "ID": THEORY_ID, "PTO": 2, "FNS": "FONLL-C", "IC": 1, "Q0": Q0, "ModEv": "EXA", "QED": 0,
    "mc": 1.51, "mb": 4.92, "mt": 172.5, "kcThr": 1.0, "kbThr": 1.0, "ktThr": 1.0,
    "alphas": 0.118, "Qref": 91.2,
}  # fmt: skip
DIS_GRID = np.concatenate([np.geomspace(1e-4, 0.1, 14, endpoint=False), np.linspace(0.1, 1, 10)])
HADRONIC_GRID = np.geomspace(2e-3, 0.9, 12)


def toy_partons(x, member=0):
    """Return xf (len(x), 14) in the order of PARTON_IDS. It is positive and obeys the sum rules."""
    b = 3 + 0.1 * member
    # Each term is (A, a, b) in A x^a (1 - x)^b.
    ubar, strange, charm = (0.15, -0.1, 7), (0.15, -0.1, 9), (0.04, -0.1, 8)
    dbar = [ubar, (0.3, 0.8, 8)]
    terms = {
        2: [(2 / beta(0.7, b + 1), 0.7, b), ubar], -2: [ubar],
        1: [(1 / beta(0.7, b + 2), 0.7, b + 1), *dbar], -1: dbar,
        3: [strange], -3: [strange], 4: [charm], -4: [charm],
    }  # fmt: skip
    quark_momentum = sum(n * beta(p + 1, q + 1) for some in terms.values() for n, p, q in some)
    terms[21] = [((1 - quark_momentum) / beta(0.95, 6), -0.05, 5)]
    columns = [
        sum((n * x**p * (1 - x) ** q for n, p, q in terms.get(pid, [])), 0 * x)
        for pid in PARTON_IDS
    ]
    return np.stack(columns, axis=1)


def write_pdf_set(folder, members=3, partons=toy_partons, ids=(), **info):
    """Write an LHAPDF set, named after `folder`, that is `partons(x, member)` at Q0."""
    x = np.concatenate([np.geomspace(1e-9, 0.1, 60, endpoint=False), np.linspace(0.1, 1, 46)])
    scales = np.array([1.3, Q0, 3, 10, 100])
    pids = list(ids or [-4, -3, -2, -1, 21, 1, 2, 3, 4])
    folder.mkdir(parents=True)
    defaults = {
        "SetDesc": "A toy", "SetIndex": 0, "Format": "lhagrid1", "NumMembers": members,
        "Particle": 2212, "Flavors": pids, "ErrorType": "replicas",
        "XMin": 1e-9, "XMax": 1.0, "QMin": 1.3, "QMax": 100.0, "DataVersion": 1,
        "OrderQCD": 2, "AlphaS_OrderQCD": 2, "AlphaS_Type": "ipol",
        "AlphaS_Qs": scales.tolist(), "AlphaS_Vals": [0.38, 0.33, 0.25, 0.18, 0.116],
    }  # fmt: skip
    _write_yaml(folder / f"{folder.name}.info", defaults | info)
    for member in range(members):
        xf = partons(x, member)[:, [PARTON_IDS.index(pid) for pid in pids]]
        values = xf[:, None] * (1 + 0.1 * np.log(scales / Q0))[:, None]
        rows = [x, scales, pids, *values.reshape(-1, len(pids))]
        lines = [" ".join(f"{number:.12g}" for number in row) for row in rows]
        text = "\n".join(["PdfType: replica", "Format: lhagrid1", "---", *lines, "---", ""])
        (folder / f"{folder.name}_{member:04d}.dat").write_text(text)


def write_fk_table(
    path, x, channels, kernel, *, q0=Q0, widths=None, basis="Evol", hadron=2212, polarized=False
):
    """Write `kernel` (bins, channels, x[, x]), which multiplies f, for channels of PineAPPL ids."""
    hadrons = len(channels[0])
    widths = np.ones(len(kernel)) if widths is None else widths
    kinematics = [boc.Kinematics.Scale(0), *(boc.Kinematics.X(n) for n in range(hadrons))]
    scale, none = boc.ScaleFuncForm.Scale(0), boc.ScaleFuncForm.NoScale(0)
    grid = Grid(
        pid_basis=getattr(PidBasis, basis),
        channels=[boc.Channel([(list(channel), 1.0)]) for channel in channels],
        orders=[boc.Order(0, 0, 0, 0, 0)],
        bins=boc.BinsWithFillLimits.from_fill_limits(np.cumsum([0.0, *widths]).tolist()),
        convolutions=[
            convolutions.Conv(convolutions.ConvType(kind, False), hadron)
            for kind in np.broadcast_to(polarized, hadrons).tolist()
        ],
        interpolations=[interpolation.Interp(1, 1e4), *[interpolation.Interp(1e-9, 1)] * hadrons],
        kinematics=kinematics,
        scale_funcs=boc.Scales(ren=none, fac=scale, frg=none),
    )
    nodes = [[q0**2], *[list(x)] * hadrons]
    for n, c in np.ndindex(kernel.shape[:2]):
        grid.set_subgrid(0, n, c, ImportSubgridV1(kernel[n, c][None], nodes).into())
    path.parent.mkdir(parents=True, exist_ok=True)
    FkTable(grid).write_lz4(str(path))


def write_dataset(root, name, process, kinematics, theory, data=None, uncertainties=None):
    """Write a commondata folder. `uncertainties` maps a key to (treatment, type, values)."""
    setname, observable = name.rsplit("_", 1)
    folder, ndata = root / setname, len(next(iter(kinematics.values())))
    folder.mkdir(parents=True)
    entry = {
        "observable_name": observable, "process_type": process, "ndata": ndata, "theory": theory,
        "kinematic_coverage": list(kinematics), "kinematics": {"file": "kinematics.yaml"},
        "data_uncertainties": [],
    }  # fmt: skip
    bins = [
        {key: {"min": None, "mid": float(mid[n]), "max": None} for key, mid in kinematics.items()}
        for n in range(ndata)
    ]
    _write_yaml(folder / "kinematics.yaml", {"bins": bins})
    if data is not None:
        entry |= {"data_central": "data.yaml", "data_uncertainties": ["uncertainties.yaml"]}
        _write_yaml(folder / "data.yaml", {"data_central": data.tolist()})
        definitions = {k: {"treatment": u[0], "type": u[1]} for k, u in uncertainties.items()}
        bins = [{k: float(u[2][n]) for k, u in uncertainties.items()} for n in range(ndata)]
        _write_yaml(folder / "uncertainties.yaml", {"definitions": definitions, "bins": bins})
    about = {"experiment": setname.split("_")[0], "nnpdf31_process": process}
    metadata = {"setname": setname, "nnpdf_metadata": about, "implemented_observables": [entry]}
    _write_yaml(folder / "metadata.yaml", metadata)


def write_toy(folder):
    """Fill `folder` and return a runcard, as a mapping, for 102 points (6 more are cut)."""
    theory = folder / "theories" / f"theory_{THEORY_ID}"
    (theory / "cfactor").mkdir(parents=True)
    _write_yaml(theory / "theory.yaml", THEORY_CARD)
    write_pdf_set(folder / "pdfs" / "toy")
    rng = np.random.default_rng(2)

    def table(stem, x, centres, *hadrons):
        return _write_smooth_table(theory / f"fastkernel/{stem}.pineappl.lz4", x, centres, hadrons)

    def dataset(name, process, kinematics, stems, truth=None, operation="NULL"):
        spec = {"FK_tables": stems, "operation": operation}
        measured = () if truth is None else _measure(truth, operation, rng)
        write_dataset(folder / "commondata", name, process, kinematics, spec, *measured)
        return name

    def dis(x):
        # Every twelfth point is at too low a scale, and is cut.
        return {"x": x, "Q2": np.where(np.arange(len(x)) % 12 == 5, 2.0, 100.0), "y": 0.5 + 0 * x}

    def drell_yan(x):
        return {"y": np.log(x[0] / x[1]) / 2, "M2": 1e4 * x[0] * x[1], "sqrts": 100 + 0 * x[0]}

    proton = {2: 4 / 9, -2: 4 / 9, 1: 1 / 9, -1: 1 / 9, 3: 1 / 9, -3: 1 / 9, 4: 4 / 9, -4: 4 / 9}
    deuteron = proton | dict.fromkeys((1, -1, 2, -2), 5 / 18)
    x36, x20, x16 = (np.geomspace(low, 0.6, n) for low, n in ((3e-4, 36), (1e-2, 20), (3e-3, 16)))
    pair = np.geomspace(0.05, 0.5, 18), np.geomspace(0.05, 5e-3, 18)
    f2 = table("F2", DIS_GRID, [x36], proton | {21: 0.05})
    ratio = table("F2D", DIS_GRID, [x20], deuteron) / table("F2P", DIS_GRID, [x20], proton)
    charged = table("CC", DIS_GRID, [x16], {1: 1, 3: 1, -2: 0.3, -4: 0.3})
    z = table("Z", HADRONIC_GRID, pair, {2: 1, 1: 0.5, 21: 0.3}, {-2: 1, -1: 0.5, 21: 0.1})
    plus = table("WP", HADRONIC_GRID, pair, {2: 1, 4: 1}, {-1: 1, -3: 0.2})
    minus = table("WM", HADRONIC_GRID, pair, {1: 1, 3: 1}, {-2: 1, -4: 0.2})
    (theory / "cfactor/CF_QCD_Z.dat").write_text("*****\nA K-factor\n*****\n" + "1.1 0.0\n" * 18)
    asymmetry = (plus - minus) / (plus + minus)
    data = [
        dataset("TOYDIS_NC_F2", "DIS_NC", dis(x36), [["F2"]], f2),
        dataset("TOYDIS_DP_RATIO", "DIS_NC", dis(x20), [["F2D"], ["F2P"]], ratio, "RATIO"),
        dataset("TOYDIS_CC_SIGMA", "DIS_CC", dis(x16), [["CC"]], charged),
        dataset("TOYLHC_Z_Y", "DY_Z_Y", drell_yan(pair), [["Z"]], 1.1 * z),
        dataset("TOYLHC_W_ASY", "DY_W_ETA", drell_yan(pair), [["WP"], ["WM"]], asymmetry, "ASY"),
    ]

    x, pair = np.geomspace(1e-3, 0.5, 8), (np.geomspace(0.05, 0.4, 5), np.geomspace(0.05, 0.01, 5))
    table("POSG", DIS_GRID, [x], {21: 1})
    table("POSDY", HADRONIC_GRID, pair, {2: 1}, {-2: 1})
    write_fk_table(theory / "fastkernel/T3.pineappl.lz4", [1e-9], [[103]], np.full((1, 1, 1), 1e-9))
    positivity = [
        dataset("NNPDF_POS_TOYDIS_XGL", "POS_XPDF", {"x": x, "Q2": 5 + 0 * x}, [["POSG"]]),
        dataset("NNPDF_POS_TOYLHC_DYU", "POS_DY", drell_yan(pair), [["POSDY"]]),
    ]
    integrability = dataset("NNPDF_INTEG_TOY_XT3", "INTEG", {"x": [1e-9], "Q2": [Q0**2]}, [["T3"]])

    return {
        "description": "A toy fit",
        "dataset_inputs": [{"dataset": n, "cfac": ["QCD"] if "_Z_" in n else []} for n in data],
        "datacuts": {"t0pdfset": "toy"},
        "theory": {"theoryid": THEORY_ID},
        "trvlseed": 1, "nnseed": 2, "mcseed": 3, "genrep": True,
        "positivity": {"posdatasets": [{"dataset": n, "maxlambda": 1e6} for n in positivity]},
        "integrability": {"integdatasets": [{"dataset": integrability, "maxlambda": 100.0}]},
    }  # fmt: skip


def alphas_factors(alphas, bins):
    """How the toy's bins change with α_s: not linearly, and too unevenly for a PDF to mimic."""
    return np.exp(6 * (alphas - 0.118) * np.cos(2.0 * np.arange(bins)))


def write_varied_theory(folder, number, alphas, factors=None, **keys):
    """Write the toy theory of `write_toy(folder)` again, with another α_s."""
    source, target = (folder / "theories" / f"theory_{n}" for n in (THEORY_ID, number))
    shutil.copytree(source, target)
    _write_yaml(target / "theory.yaml", THEORY_CARD | {"ID": number, "alphas": alphas} | keys)
    for stem in ("F2", "F2D", "CC", "Z", "WP"):
        grid = Grid.read(path := str(target / f"fastkernel/{stem}.pineappl.lz4"))
        grid.scale_by_bin((factors or partial(alphas_factors, alphas))(grid.bins()).tolist())
        grid.write_lz4(path)


def _write_smooth_table(path, x, centres, hadrons):
    """Write a product, over hadrons, of a mix of partons smeared in ln x; return its toy value."""
    # As in real tables, there is no bottom or top at Q0: T24 = T35 = Σ and V24 = V35 = V.
    fitted = ["sng", "g", "v", "v3", "v8", "v15", "t3", "t8", "t15"]
    same = {"t24": "sng", "t35": "sng", "v24": "v", "v35": "v"}
    unfold = np.array([[same.get(name, name) == one for one in fitted] for name in EVOLUTION])
    truth, kernels = 1.0, []
    for centre, partons in zip(centres, hadrons, strict=True):
        smear = np.exp(-0.5 * (np.log(x / centre[:, None]) / 0.35) ** 2)
        smear /= smear.sum(axis=1, keepdims=True)
        mix = np.array([partons.get(pid, 0) for pid in PARTON_IDS])
        truth = truth * (smear @ toy_partons(x) @ mix)
        weights = zip(fitted, mix @ PARTONS_FROM_EVOLUTION @ unfold, strict=True)
        kernels.append({(EVOLUTION_IDS[n],): w * smear * x for n, w in weights if abs(w) > 1e-12})
    kernel = kernels[0]
    if len(kernels) == 2:
        first, second = (one.items() for one in kernels)
        kernel = {a + b: k[:, :, None] * q[:, None] for a, k in first for b, q in second}
    write_fk_table(path, x, list(kernel), np.stack(list(kernel.values()), axis=1))
    return truth


def _measure(truth, operation, rng):
    """Return noisy data and their uncertainties. Cross sections share a luminosity error."""
    size = np.abs(truth) if operation == "NULL" else np.ones_like(truth)
    slope = np.linspace(-1, 1, len(truth))
    errors = {
        "stat": ("ADD", "UNCORR", 0.025 * size),
        "shape": ("ADD", "CORR", 0.02 * slope * size),
    }
    noise = errors["stat"][2] * rng.normal(size=len(truth)) + errors["shape"][2] * rng.normal()
    data = truth + noise
    if operation == "NULL":
        data *= 1.005 + 0.01 * rng.normal(size=len(truth))
        errors["efficiency"] = ("MULT", "UNCORR", 0.01 * data)
        errors["luminosity"] = ("MULT", "TOYLUMI", 0.015 * data)
    return data, errors


def _write_yaml(path, content):
    path.write_text(yaml.safe_dump(content, sort_keys=False, default_flow_style=None, width=1000))


def problem_of(card):
    return load_problem(resolve_inputs(as_runcard(card)))


def read_partons(path):
    """Return the subgrids of an LHAPDF member, and its xf (Q, x, 14)."""
    member, blocks = MemberFile.read(path), []
    values = member.values
    for x, q, ids in member.subgrids:
        block, values = np.split(values, [len(x) * len(q) * len(ids)])
        columns = [ids.index(pid) for pid in PARTON_IDS]
        blocks.append(block.reshape(len(x), len(q), -1)[..., columns].swapaxes(0, 1))
    return member.subgrids, np.concatenate(blocks)
