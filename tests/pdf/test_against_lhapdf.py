"""Real LHAPDF and n3fit read the same numbers from sets in many layouts, and from those we derive.

N3FIT_LAYOUTS sets the number of layouts, for a longer search.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from n3fit import open_pdf
from n3fit.constrain import Measurement, convert, profile
from tests.pdf.layouts import random_set

LAYOUTS = int(os.environ.get("N3FIT_LAYOUTS", 7))
IDS = (21, 0, 2, -3, 5, 22, 11)
#: The first lies below the nodes.
X = (1e-7, 1e-6, 3e-6, 0.004, 0.1, 0.43, 0.95)
#: These go beyond both ends of the grids, and of most tables of α_s.
COUPLING_SCALES = (1.1, 1.4, 1.7, 2.0, 4.0, 4.75, 5.1, 10.0, 91.0, 250.0, 5000.0)

_ASK_LHAPDF = """
import json, sys, lhapdf
lhapdf.setVerbosity(0)
sets, ids, xs, coupling_scales = json.load(sys.stdin)
answers = {}
for name, scales in sets.items():
    pdf = lhapdf.getPDFSet(name)
    members = pdf.mkPDFs()
    xf = [[m.xfxQ(pid, x, q) for pid in ids for x in xs for q in scales] for m in members]
    bands = [pdf.uncertainty(list(column)) for column in list(zip(*xf))[: len(xs) * len(scales)]]
    answers[name] = {
        "xf": xf,
        "alphas": [[member.alphasQ(q) for q in coupling_scales] for member in members],
        "errors": [[band.central, band.errminus, band.errplus, band.errsymm] for band in bands],
    }
print(json.dumps(answers))
"""


def ask_lhapdf(python, scales_by_set):
    """Ask about sets in the working folder."""
    answer = subprocess.check_output(
        [python, "-c", _ASK_LHAPDF],
        input=json.dumps([scales_by_set, IDS, X, COUPLING_SCALES]),
        env=os.environ | {"LHAPDF_DATA_PATH": str(Path.cwd())},
        text=True,
    )
    return json.loads(answer.splitlines()[0])


def assert_agreement(name, scales, expected):
    pdf, (x, q) = open_pdf(name), np.reshape(np.meshgrid(X, scales, indexing="ij"), (2, -1))
    members = [pdf.member(number) for number in range(len(expected["xf"]))]
    xf = np.reshape(expected["xf"], (len(members), len(IDS), len(x)))
    found = [member.partons(x, q)[:, [6, 6, 8, 3, 11, 13]].T for member in members]
    np.testing.assert_allclose(found, xf[:, :-1], 1e-9, 1e-13, err_msg=name)
    one_by_one = [[members[-1].xfxQ(pid, *at) for at in zip(x, q, strict=True)] for pid in IDS]
    np.testing.assert_allclose(one_by_one, xf[-1], 1e-9, 1e-13, err_msg=name)
    alphas = [list(map(member.alphasQ, COUPLING_SCALES)) for member in members]
    np.testing.assert_allclose(alphas, expected["alphas"], 1e-6, err_msg=name)
    gluon = pdf.xf("g", x, q)
    errors = [gluon.central, gluon.central - gluon.low, gluon.high - gluon.central, gluon.error]
    np.testing.assert_allclose(np.transpose(errors), expected["errors"], 1e-6, 1e-12, err_msg=name)


def derive(name):
    """Convert a set to the other kind, and profile whichever is Hessian. Return their names."""
    is_replicas = open_pdf(name).rule.errors == "replicas"
    converted = convert(name, **({"hessian": 3} if is_replicas else {"replicas": 6})).folder.name
    hessian = open_pdf(converted if is_replicas else name)
    gluons = [[hessian.member(n).xfxQ(21, 0.01, 10)] for n in range(hessian.total)]
    np.save("gluons.npy", gluons)
    Path("gluon.csv").write_text(f"value,stat\n{1.02 * gluons[0][0]},0.1\n")
    data = Measurement("gluon.csv", predictions="gluons.npy")
    return converted, profile(hessian, data, tolerance=2).folder.name


def test_xf_alphas_and_uncertainties_agree_before_and_after_profile_and_convert(
    lhapdf_python, no_pages
):
    scales = {}
    for seed in range(LAYOUTS):
        name = f"layout{seed}"
        inside = random_set(Path(name), seed)
        scales |= dict.fromkeys([name, *derive(name)], inside)
    for name, expected in ask_lhapdf(lhapdf_python, scales).items():
        assert_agreement(name, scales[name], expected)
