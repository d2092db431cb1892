"""Every uncertainty of a table counts once, whatever its total and its matrix include."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit.cli.main import main
from n3fit.constrain import Measurement
from n3fit.errors import InputError
from tests.constrain.tables.test_hepdata import matrix_file
from tests.toy_sets import CENTRAL, SLOPES, closed_form, coordinates

pytestmark = pytest.mark.usefixtures("no_pages")
VALUES = np.array([10.2, 20.3, 30.7])
STAT, SYS, LUMI = np.array([0.03, 0.05, 0.06]), np.array([0.04, 0.07, 0.05]), 0.02 * VALUES
TOT = np.hypot(STAT, SYS)
RHO = np.array([[1, 0.3, 0.1], [0.3, 1, 0.3], [0.1, 0.3, 1]])
WITHOUT_LUMI = RHO * np.outer(TOT, TOT)
WITH_LUMI = WITHOUT_LUMI + np.outer(LUMI, LUMI)
STAT_ONLY = RHO * np.outer(STAT, STAT) + np.outer(SYS, SYS)
BOTH, ALL = {"stat": STAT, "sys": SYS}, {"correlation": RHO, "included": ["*"]}
GRAND = np.hypot(TOT, LUMI)


def files(columns, values=VALUES, **options):
    """Write a table; a `covariance` or `correlation` among the options is an array."""
    header = ";".join(["value", *columns])
    table = np.transpose([values, *columns.values()])
    np.savetxt("table.csv", table, header=header, delimiter=";", comments="")
    for key in {"covariance", "correlation"} & options.keys():
        np.savetxt("matrix.csv", options[key], delimiter=",")
        options[key] = "matrix.csv"
    return Measurement("table.csv", **options)


def covariance(columns, values=VALUES, **options):
    return files(columns, values, **options).budget().covariance().dense()


def correlation(matrix):
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


@pytest.mark.parametrize("option", ["--correlation", "--covariance"])
@pytest.mark.parametrize("as_given", [False, True])
def test_a_luminosity_error_beside_the_total_is_added(ninety, capsys, option, as_given):
    entries = [
        {"value": v, "errors": [{"label": "tot", "symerror": t}, {"label": "lumi", "symerror": n}]}
        for v, t, n in np.transpose([VALUES, TOT, LUMI]).tolist()
    ]
    Path("table.yaml").write_text(yaml.safe_dump({"dependent_variables": [{"values": entries}]}))
    np.savetxt("matrix.csv", RHO if option == "--correlation" else WITHOUT_LUMI)
    np.save("members.npy", CENTRAL + ninety[1] @ SLOPES)
    words = f"table.yaml --predictions members.npy --tolerance 1.645 {option} matrix.csv -o new"
    assert (
        main(["profile", str(ninety[0]), *words.split(), *["--additive", "lumi"] * as_given]) == 0
    )

    residuals, out = VALUES - CENTRAL, capsys.readouterr().out
    chi2 = residuals @ np.linalg.solve(WITH_LUMI, residuals)
    first = float(re.findall(r"goes from (\S+)", out)[-1])
    assert first == pytest.approx(chi2, abs=0.05 if as_given else 0.005)
    assert "In matrix.csv: tot. Added, correlated between bins: lumi." in out
    lumi = LUMI if as_given else 0.02 * CENTRAL
    exact = closed_form(WITHOUT_LUMI + np.outer(lumi, lumi), residuals=residuals)
    for found, wanted in zip(coordinates("new"), exact, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_every_way_to_publish_a_budget_gives_its_covariance(seed):
    rng = np.random.default_rng(seed)
    bins = rng.integers(2, 12)
    values = 10 ** rng.uniform(-2, 4, bins)
    stat, sys = values * rng.uniform(0.005, 0.02, (2, bins))
    lumi = values * rng.uniform(0.005, 0.04)
    statistical = np.diag(stat**2)
    partial = statistical + np.outer(sys, sys)
    exact = partial + np.outer(lumi, lumi)
    totals = [{}, {"total": np.sqrt(partial.diagonal())}, {"total": np.sqrt(exact.diagonal())}]
    matrices = [
        {"correlated": ["sys"]},
        {"correlated": ["sys"], "covariance": statistical},
        {"covariance": np.outer(sys, sys)},
        {"covariance": partial},
        {"covariance": exact},
    ]
    cases = [
        *itertools.product(totals, matrices),
        (totals[0], {"correlation": correlation(exact)}),
        (totals[0], {"correlation": correlation(partial), "excluded": ["lumi"]}),
        (totals[1], {"correlation": correlation(partial)}),
        (totals[1], {"correlation": correlation(exact), "included": ["lumi"]}),
        (totals[2], {"correlation": correlation(exact)}),
        (totals[2], {"correlation": correlation(partial), "excluded": ["lumi"]}),
    ]
    for total, options in cases:
        found = covariance({"stat": stat, "sys": sys, **total, "lumi": lumi}, values, **options)
        np.testing.assert_allclose(found, exact, rtol=1e-9, err_msg=f"{[*total, *options]}")


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        # Correlations this weak cannot be those of a sum that the luminosity dominates.
        ({"stat": TOT, "lumi": LUMI}, {"correlation": RHO}, WITH_LUMI),
        ({"stat": TOT, "LumiUncert": LUMI}, {"correlation": RHO}, WITH_LUMI),
        (BOTH | {"lumi": LUMI}, {"correlation": RHO, "excluded": ["lumi"]}, WITH_LUMI),
        (BOTH, ALL, WITHOUT_LUMI),
        (BOTH, {"correlation": RHO}, WITHOUT_LUMI),
        (BOTH | {"lumi": LUMI}, {"correlation": RHO}, WITH_LUMI),
        (BOTH, {"correlation": RHO, "included": ["stat"], "correlated": ["*"]}, STAT_ONLY),
        (
            {"stat": STAT, "total": TOT},
            {"correlation": RHO, "included": ["stat"], "correlated": ["total"]},
            STAT_ONLY,
        ),
        (
            BOTH | {"total": TOT},
            {"correlation": RHO, "excluded": ["sys"], "correlated": ["sys"]},
            STAT_ONLY,
        ),
        (
            BOTH | {"jer": TOT},
            {"correlated": ["*"], "uncorrelated": ["jer"]},
            np.diag(STAT**2 + TOT**2) + np.outer(SYS, SYS),
        ),
        ({"tot": TOT, "lumi": LUMI}, {"covariance": WITH_LUMI}, WITH_LUMI),
        ({"error": TOT, "sys,Luminosity": LUMI}, {"correlation": RHO}, WITH_LUMI),
        ({"stat": STAT, "stat+sys": TOT, "lumi": LUMI}, {"correlation": RHO}, WITH_LUMI),
        (
            {"total incl. lumi": GRAND, "lumi": LUMI},
            {"correlation": RHO, "excluded": ["lumi"]},
            WITH_LUMI,
        ),
        ({"lumi": LUMI}, {"covariance": WITHOUT_LUMI}, WITH_LUMI),
        ({"stat": STAT}, {"covariance": WITH_LUMI}, WITH_LUMI),
        ({"total stat": STAT, "total sys": SYS}, ALL, WITHOUT_LUMI),
        ({"stat": STAT, "sys": SYS, "error": TOT}, {"correlation": RHO}, WITHOUT_LUMI),
        (
            {"stat": STAT, "a": 0.6 * SYS, "b": 0.8 * SYS, "total sys": SYS},
            ALL,
            WITHOUT_LUMI,
        ),
        (
            {"stat": STAT, "JES 1": 0.6 * SYS, "JES 2": 0.8 * SYS, "JES total": SYS},
            {"correlated": ["JES*"]},
            np.diag(STAT**2) + np.outer(SYS, SYS),
        ),
        (
            {"stat": STAT, "sys": SYS, "tot": TOT, "beam": TOT / 4},
            {"correlation": RHO, "correlated": ["beam"]},
            WITHOUT_LUMI + np.outer(TOT, TOT) / 16,
        ),
        (
            {"tot": TOT, "lumi": LUMI},
            {"uncorrelated": ["tot"]},
            np.diag(TOT**2) + np.outer(LUMI, LUMI),
        ),
        (
            {"stat": STAT, "tot": 1.05 * STAT},
            {"correlated": ["tot"]},
            np.diag(STAT**2) + 0.1025 * np.outer(STAT, STAT),
        ),
    ],
)
def test_the_sizes_show_what_is_included(columns, options, expected):
    np.testing.assert_allclose(covariance(columns, **options), expected)


def test_errors_with_one_digit_still_add_up_to_their_matrix():
    columns = {"stat": STAT, "sys": SYS + 0.004, "lumi": LUMI.round(1)}
    np.testing.assert_allclose(covariance(columns, covariance=WITH_LUMI), WITH_LUMI)


def test_a_coarsely_rounded_luminosity_error_is_not_added_a_second_time():
    columns = {"stat": STAT, "sys": SYS, "lumi": LUMI * [1.2, 0.8, 1]}
    sigma = np.linalg.norm(list(columns.values()), axis=0)
    with pytest.raises(InputError, match="includes lumi"):
        covariance({"stat": TOT, "lumi": columns["lumi"]}, correlation=correlation(WITH_LUMI))
    found = covariance(columns, correlation=correlation(WITH_LUMI), included=["*"])
    np.testing.assert_allclose(found, correlation(WITH_LUMI) * np.outer(sigma, sigma))


def test_errors_without_labels_are_all_counted():
    entries = [
        {"value": v, "errors": [{"symerror": a}, {"symerror": b}]}
        for v, a, b in np.transpose([VALUES, STAT, SYS]).tolist()
    ]
    Path("table.yaml").write_text(yaml.safe_dump({"dependent_variables": [{"values": entries}]}))
    np.savetxt("matrix.csv", RHO)
    budget = Measurement("table.yaml", correlation="matrix.csv", included="error").budget()
    np.testing.assert_allclose(budget.covariance().dense(), WITHOUT_LUMI)


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("Statistical bin-to-bin correlations", STAT_ONLY),
        ("Absolute statistics-only correlation matrix", STAT_ONLY),
        (
            "Correlations of the systematic uncertainties",
            np.diag(STAT**2) + RHO * np.outer(SYS, SYS),
        ),
        ("Correlation matrix (statistical and systematic)", WITHOUT_LUMI),
        ("Correlations of the total uncertainty", WITHOUT_LUMI),
        ("Correlations of the total cross sections", None),
        ("Correlations without statistical errors", None),
    ],
)
@pytest.mark.parametrize("place", ["header", "description", "record"])
def test_a_matrix_says_whose_correlations_it_has(caption, expected, place):
    files(BOTH)
    path = matrix_file("m.csv" if place == "description" else "m.yaml", [1, 2, 3], RHO)
    if place == "record":
        Path("submission.yaml").write_text(f"data_file: m.yaml\ndescription: {caption}")
    else:
        old, new = ("name: ''", f"name: {caption}") if place == "header" else ("Data, in", caption)
        path.write_text(path.read_text().replace(old, new))
    if expected is None:
        with pytest.raises(InputError, match=r"which of stat, sys .*`included=`: stat if"):
            Measurement("table.csv", correlation=path).budget()
        return
    correlated = ["sys"] if expected is STAT_ONLY else []
    budget = Measurement("table.csv", correlation=path, correlated=correlated).budget()
    np.testing.assert_allclose(budget.covariance().dense(), expected)


def test_statistical_correlations_are_not_applied_to_the_total():
    files(BOTH | {"total": TOT})
    np.savetxt("ttbar_statcorr.csv", RHO)
    for options, expected in (
        ({"correlated": "sys"}, STAT_ONLY),
        ({"correlated": "sys", "excluded": "sys"}, STAT_ONLY),
        ({"included": "*"}, WITHOUT_LUMI),
    ):
        budget = Measurement("table.csv", correlation="ttbar_statcorr.csv", **options).budget()
        np.testing.assert_allclose(budget.covariance().dense(), expected)


@pytest.mark.parametrize("kind", ["covariance", "correlation"])
def test_a_total_that_could_include_the_luminosity_is_asked_about(kind):
    matrix = {kind: WITH_LUMI if kind == "covariance" else correlation(WITH_LUMI)}
    columns, twice = {"tot": GRAND, "lumi": LUMI}, WITH_LUMI + np.outer(LUMI, LUMI)
    with pytest.raises(
        InputError, match=r"table\.csv.*'tot' includes lumi. Name lumi .*`excluded=`"
    ):
        covariance(columns, **matrix)
    np.testing.assert_allclose(covariance(columns, **matrix, included=["lumi"]), WITH_LUMI)
    np.testing.assert_allclose(covariance(columns, **matrix, excluded=["lumi"]), twice)
    for label, expected in (("total incl. lumi", WITH_LUMI), ("Total (w/o lumi)", twice)):
        np.testing.assert_allclose(covariance({label: GRAND, "lumi": LUMI}, **matrix), expected)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"tot": TOT, "lumi": LUMI}, {}, "whether the uncertainty 'tot' is correlated"),
        ({"stat": STAT, "lumi": LUMI / 100}, {"correlation": RHO}, "matrix.csv includes lumi"),
        ({"stat": 1000 * VALUES}, {}, "If they are percentages"),
        ({"stat": STAT, "tot": TOT}, {}, "the part of 'tot' that no other uncertainty explains"),
        ({"stat": STAT, "error": SYS}, {"correlation": RHO}, "whether 'error' includes stat"),
        ({"tot": TOT, "total error": GRAND}, {"correlation": RHO}, "several totals"),
        ({"a": SYS / 2, "total sys": SYS}, {"correlation": RHO}, "named like the sum of a"),
        ({"stat": STAT, "sys": SYS}, {"covariance": np.diag(STAT**2)}, "matrix.csv leaves out"),
        # The largest bin must not hide that the others lack their systematic error.
        (
            {"stat": STAT * [100, 1, 1], "sys": SYS},
            {"covariance": np.diag((STAT * [100, 0.5, 0.5]) ** 2)},
            "only a part",
        ),
        (
            {"stat": STAT, "sys": SYS, "lumi": LUMI, "tot": GRAND},
            {"correlation": RHO},
            "too weak",
        ),
        (
            {"stat": STAT, "sys": SYS},
            {"covariance": WITHOUT_LUMI, "correlated": ["sys"]},
            "count twice",
        ),
        ({"stat": STAT, "lumi": LUMI}, {"excluded": ["lumi"]}, "no total"),
        ({"stat": STAT}, {"correlation": RHO, "excluded": ["*"]}, "leaves no uncertainty"),
        ({"stat": STAT}, {"additive": ["lumi"]}, "Choose among stat"),
        (
            {"stat": STAT},
            {"additive": ["*"], "multiplicative": ["stat"]},
            "both `multiplicative=` and `additive=`",
        ),
    ],
)
def test_what_is_ambiguous_is_refused(columns, options, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        covariance(columns, **options)
