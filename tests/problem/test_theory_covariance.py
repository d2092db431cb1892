import csv
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml

from n3fit.analysis.predict import predict
from n3fit.cli.main import main_vp_setupfit
from n3fit.data import StructuredMatrix
from n3fit.errors import InputError
from n3fit.runcard import load_runcard, parse_runcard
from n3fit.theory.ihou import ihou_theories, splitting_sources
from n3fit.theory.variations import CENTRAL, varied_theories
from tests.toy import THEORY_CARD, THEORY_ID, problem_of

#: (XIF, XIR), and by how much each changes the Z prediction.
SHIFTS = {
    (2, 2): 0.03, (0.5, 0.5): -0.05, (2, 1): 0.02, (0.5, 1): -0.01,
    (1, 2): 0.04, (1, 0.5): -0.07, (2, 0.5): 0.06, (0.5, 2): 0.08,
}  # fmt: skip


#: The keys of the theories from 200 on, which are at N3LO, and by how much each changes Z.
N3LO = [({}, 0), ({"n3lo_cf_variation": 1}, 0.03), ({"n3lo_cf_variation": -1}, -0.01)]
N3LO += [
    ({"n3lo_ad_variation": [value * (k == place) for k in range(7)]}, 0.002 * (place - 3 * value))
    for place in range(7)
    for value in (1, 2)
]


@pytest.fixture(scope="module")
def varied(toy_world, tmp_path_factory):
    """Theories that shift the Z prediction, and F2 by half as much, through their K-factors."""
    root = tmp_path_factory.mktemp("varied")
    scales = [({"XIF": f, "XIR": r}, shift) for (f, r), shift in {(1, 1): 0, **SHIFTS}.items()]
    for number, (keys, shift) in (*enumerate(scales, start=100), *enumerate(N3LO, start=200)):
        folder = root / f"theories/theory_{number}"
        shutil.copytree(toy_world[0] / f"theories/theory_{THEORY_ID}", folder)
        card = THEORY_CARD | {"ID": number, "PTO": 2 if number < 200 else 3} | keys
        (folder / "theory.yaml").write_text(yaml.safe_dump(card))
        for stem, factor, size in (("Z", 1 + shift, 18), ("F2", 1 + shift / 2, 36)):
            (folder / f"cfactor/CF_QCD_{stem}.dat").write_text("*\nK\n*\n" + f"{factor} 0\n" * size)
    return root


@pytest.fixture
def card(write_card, toy_card, toy_world, varied, monkeypatch):
    def write(number=100, **config):
        datasets = toy_card()["dataset_inputs"]
        datasets[0]["cfac"] = ["QCD"]
        keys = {"dataset_inputs": datasets, "theory": {"theoryid": number}, "diagonal_basis": False}
        path = write_card(theorycovmatconfig=config, **keys)
        monkeypatch.setenv("N3FIT_PATH", f"{toy_world[0]}:{varied}")
        return load_runcard(path)

    return write


def formulae(pp, mm, p0, m0, zp, zm, pm, mp):
    """Return the factors of S within a process, and between two."""
    return {
        "3 point": ((pp**2 + mm**2) / 2, (pp + mm) ** 2 / 4),
        "3f point": ((p0**2 + m0**2) / 2, (p0**2 + m0**2) / 2),
        "3r point": ((zp**2 + zm**2) / 2, (zp + zm) ** 2 / 4),
        "5 point": ((p0**2 + m0**2 + zp**2 + zm**2) / 2, (p0**2 + m0**2) / 2 + (zp + zm) ** 2 / 4),
        "5bar point": ((pp**2 + mm**2 + pm**2 + mp**2) / 2, ((pp + pm) ** 2 + (mp + mm) ** 2) / 4),
        "7 point": (
            (p0**2 + m0**2 + zp**2 + zm**2 + pp**2 + mm**2) / 3,
            (2 * p0**2 + 2 * m0**2 + (zp + zm) ** 2 + (pp + mm) ** 2) / 6,
        ),
        "9 point": (
            sum(each**2 for each in SHIFTS.values()) / 4,
            ((p0 + pp + pm) ** 2 + (m0 + mm + mp) ** 2) / 12 + (zp + zm) ** 2 / 8,
        ),
    }


@pytest.mark.parametrize(
    ("name", "is_large"),
    [
        *((name, False) for name in formulae(*SHIFTS.values())),
        *((name, True) for name in ("3f point", "5bar point", "9 point")),
    ],
)
def test_prescriptions(card, name, is_large, request):
    if is_large:
        request.getfixturevalue("large_toy")
    plain = problem_of(card())
    problem = problem_of(card(point_prescriptions=[name], use_thcovmat_in_sampling=False))
    z, f2 = (plain.t0_predictions * plain.by_point(np.arange(5) == n) for n in (3, 0))
    within, between = formulae(*SHIFTS.values())[name]
    expected = within * (np.outer(z, z) + np.outer(f2, f2) / 4)
    expected += between * (np.outer(z, f2) + np.outer(f2, z)) / 2
    added = problem.covariance.dense() - plain.covariance.dense()
    assert added == pytest.approx(expected, rel=1e-6, abs=1e-12)
    assert problem.sampling_covariance.dense() == pytest.approx(plain.covariance.dense())
    assert set(problem.groups) == {"ALL"}
    assert isinstance(problem.fitting_theory, StructuredMatrix) == is_large


@pytest.mark.parametrize("is_large", [False, True])
def test_incomplete_higher_orders(card, is_large, request):
    if is_large:
        request.getfixturevalue("large_toy")
    plain = problem_of(card(200))
    problem = problem_of(card(200, point_prescriptions=["dis ihou", "fhmruvv ihou"]))
    z, f2 = (plain.t0_predictions * plain.by_point(np.arange(5) == n) for n in (3, 0))
    _, up, down, *splitting = (shift for _, shift in N3LO)
    expected = sum(np.square(splitting)) / 2 * np.outer(z + f2 / 2, z + f2 / 2)
    expected += (up**2 + down**2) / 2 * (np.outer(z, z) + np.outer(f2, f2) / 4)
    expected += (up + down) ** 2 / 4 * (np.outer(z, f2) + np.outer(f2, z)) / 2
    added = problem.covariance.dense() - plain.covariance.dense()
    assert added == pytest.approx(expected, rel=1e-6, abs=1e-12)


def test_nnpdfs_own_approximations_are_averaged_for_each_splitting_function():
    weights = splitting_sources(np.ones((61, 1)), range(723, 784))[:, 0] ** -2
    assert weights == pytest.approx(np.repeat(*[[19, 21, 15, 6]] * 2))


@pytest.mark.parametrize(
    ("number", "name", "expected"),
    [
        (824, "dis ihou", [722, 792, 793]),
        (40_007_005, "3pt missing", [722, 794, 795]),
        (1000, "3pt hadronic", [1000, 1025, 1026]),
        (40_005_000, "dis ihou", [40_005_000, 40_005_015, 40_005_016]),
        (40_005_027, "fhmruvv ihou", list(range(40_005_027, 40_005_042))),
        (41_100_000, "3pt missing", [41_100_000, 41_100_054, 41_100_055]),
    ],
)
def test_nnpdfs_theories_of_incomplete_orders(toy_card, number, name, expected):
    """The expected theories are those that NNPDF 4.1.5 takes."""
    keys = toy_card(theory={"theoryid": number}, theorycovmatconfig={"point_prescriptions": name})
    assert ihou_theories(parse_runcard(keys)) == {name: expected}


@pytest.mark.parametrize(
    ("number", "name", "remedy"),
    [(100, "dis ihou", "PTO: 3"), (200, "ad ihou", "fhmruvv: false"), (200, "3pt missing", "3r")],
)
def test_a_prescription_without_its_theories_is_refused(card, number, name, remedy):
    with pytest.raises(InputError, match=f"lacks the variations of `{name}`.*{remedy}"):
        problem_of(card(number, point_prescriptions=name))


def test_varied_theories_are_found_or_listed(card):
    assert list(varied_theories(card(point_prescriptions="3 point")).values()) == [100, 101, 102]
    with pytest.raises(InputError, match=r"among 101, 103 is 100 with XIF = 0\.5 and XIR = 0\.5"):
        problem_of(card(point_prescriptions="3 point", theoryids=[101, 103]))


@pytest.mark.parametrize(
    ("theory", "expected"),
    [
        ({"theoryid": 708}, [708, 712, 705, 707]),
        ({"theoryid": 40_000_000}, [708, 712, 705, 707]),
        ({"theoryid": 40_008_005}, [708, 712, 705, 707]),
        ({"theoryid": 811, "t0theoryid": 708}, [708, 712, 705, 707]),
        ({"theoryid": 835}, [717, 721, 714, 716]),
        ({"theoryid": 41_000_000}, [41_000_000, 41_000_015, 41_000_011, 41_000_010]),
        ({"theoryid": 40_000_100}, [708, 712, 705, 707]),
        ({"theoryid": 824}, [722, 791, 784, 787]),
        ({"theoryid": 1000}, [1000, 1022, 1015, 1018]),
        ({"theoryid": 40_005_027}, [40_005_027, 40_005_053, 40_005_046, 40_005_049]),
        ({"theoryid": 41_100_000}, [41_100_000, 41_100_008, 41_100_002, 41_100_004]),
        ({"theoryid": 41_100_010}, [41_100_010, 41_100_018, 41_100_012, 41_100_014]),
    ],
)
def test_nnpdfs_families(toy_card, theory, expected):
    """The expected theories are those that NNPDF 4.1.5 takes."""
    config = {"point_prescriptions": "7 point"}
    found = varied_theories(parse_runcard(toy_card(theory=theory, theorycovmatconfig=config)))
    assert [found[scales] for scales in (CENTRAL, (2, 2), (0.5, 1), (1, 0.5))] == expected


@pytest.fixture
def table(card):
    """The rows of the 3-point matrix as `vp-setupfit` writes it, and that problem."""
    problem = problem_of(card(point_prescriptions="3 point"))
    assert main_vp_setupfit(["toy.yml"]) == 0
    path = Path("toy/tables/datacuts_theory_theorycovmatconfig_theory_covmat_custom.csv")
    return list(csv.reader(path.read_text().splitlines(), delimiter="\t")), problem


def save(rows, separator="\t", start="", end="\n"):
    Path("s.csv").write_bytes((start + "".join(separator.join(row) + end for row in rows)).encode())


def test_a_users_matrix_however_it_was_saved(card, table):
    rows, problem = table
    for style in ([], [",", "\ufeff", "\r\n"], [";", "My matrix\n\n", ";\n\n"]):
        save(rows, *style)
        ours = problem_of(card(user_covmat_path="s.csv", mult_factor=2))
        assert ours.fitting_theory == pytest.approx(2 * problem.fitting_theory)
        added = ours.sampling_covariance.dense() - problem.covariance.dense()
        assert added == pytest.approx(problem.fitting_theory, abs=1e-12)


def test_a_users_matrix_among_large_datasets(card, table, request, monkeypatch):
    rows, problem = table
    save(rows)
    request.getfixturevalue("large_toy")
    ours = problem_of(card(point_prescriptions="3 point", user_covmat_path="s.csv", mult_factor=2))
    added = ours.covariance.dense() - problem.covariance.dense()
    assert added == pytest.approx(2 * problem.fitting_theory, abs=1e-12)

    monkeypatch.setattr("n3fit.fit.setup_files.WHOLE_FIT", 100)
    assert main_vp_setupfit(["toy.yml", "-o", "large"]) == 0
    assert not any(Path("large/tables").iterdir())


def test_a_faulty_matrix_is_refused(card, table):
    def edited(row, column, text):
        rows = [list(each) for each in table[0]]
        rows[row][column] = text
        return rows

    faults = {
        "not symmetric": edited(4, 5, "1"),
        "negative eigenvalue": edited(4, 3, "0"),
        "line 5: every entry": edited(4, 3, "0,1"),
        "not labelled as the rows": edited(2, 3, "7"),
        "is no dataset. Did you mean": [[c.replace("LHC_Z", "LHC_X") for c in r] for r in table[0]],
        "no square table": table[0][:-1],
        "not its point 17": [row[:-1] for row in table[0][:-1]],
    }
    for message, rows in faults.items():
        save(rows)
        with pytest.raises(InputError, match=message):
            problem_of(card(user_covmat_path="s.csv"))


@pytest.mark.slow
def test_a_built_theory_and_its_variations(toy_card, tmp_path, monkeypatch):
    pytest.importorskip("yadism")
    from n3fit.building.job import build_theory
    from n3fit.resources import embedded_folder
    from tests.building.test_job import write_own

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    write_own(tmp_path, q2=[400.0] * 4)
    keys = {"ID": 7654321, "PTO": 1, "FNS": "ZM-VFNS", "TMC": 0}
    keys["tables"] = {"MINE": {"observable": "FL_total", "current": "EM"}}
    theory = yaml.safe_load((embedded_folder() / "theory.yaml").read_text()) | keys
    Path("mine.yaml").write_text(yaml.safe_dump(theory))
    build_theory("mine.yaml", ["fit.yml"], into=tmp_path, scale_variations=3, cores=1)

    content = yaml.safe_load(Path("fit.yml").read_text())
    content["datacuts"]["t0pdfset"] = "toy"
    problem = problem_of(
        parse_runcard(content | {"theorycovmatconfig": {"point_prescriptions": "3 point"}})
    )
    cards = [content | {"theory": {"theoryid": n}} for n in (7654321, 76543211, 76543212)]
    central, up, down = (
        predict(parse_runcard(c), "toy").datasets["MY_F2"].prediction for c in cards
    )
    expected = (np.outer(up - central, up - central) + np.outer(down - central, down - central)) / 2
    assert problem.fitting_theory == pytest.approx(expected, rel=1e-6)
    # This F_L is α_s times a coefficient, and α_s changes by about 13% from 20 to 40 GeV.
    assert 0.05 < np.sqrt(expected[1, 1]) / central[1] < 0.25


def test_of_two_equal_variations_the_one_built_from_the_theory_is_taken(varied, card, tmp_path):
    runcard = card(point_prescriptions=["3 point"])
    twin = tmp_path / "twin/theories/theory_1001"
    shutil.copytree(varied / "theories/theory_101", twin)
    keys = THEORY_CARD | {"ID": 1001, "XIF": 2, "XIR": 2}
    (twin / "theory.yaml").write_text(yaml.safe_dump(keys))
    with mock.patch.dict(os.environ, N3FIT_PATH=f"{varied}:{tmp_path / 'twin'}"):
        assert varied_theories(runcard) == {CENTRAL: 100, (2, 2): 1001, (0.5, 0.5): 102}
