"""Choosing and matching bins, and normalised distributions."""

import json
from pathlib import Path

import numpy as np
import pytest

from n3fit.cli.main import main
from n3fit.constrain import Measurement
from n3fit.constrain.tables.bins import Bins
from n3fit.constrain.tables.table_data import PredictedBins
from n3fit.errors import InputError
from tests.constrain.tables.test_hepdata import download, matrix_file, variable
from tests.toy import write_fk_table
from tests.toy_sets import (
    CENTRAL,
    COVARIANCE,
    DATA,
    SLOPES,
    closed_form,
    hessian_members,
    write_measurement,
)

pytestmark = pytest.mark.usefixtures("no_pages")
LOW, MID, TOP = (0, 1), (1, 2.5), (2.5, 10)


def matched(table_axes, grid_axes, **options):
    """Return the grid's bins, from 1, that are compared with the table."""
    count, size = len(table_axes[0]), len(grid_axes[0])
    path = download("t.csv", table_axes, variable([5] * count, [[("stat", 1)]] * count))
    axes = [np.array([np.broadcast_to(each, 2) for each in axis], float) for axis in grid_axes]
    data = Measurement(path, **options).table_data(PredictedBins("grid", Bins(size, axes)))
    return data.predicted(np.arange(1.0, size + 1)[None])[0].tolist()


@pytest.mark.parametrize(
    ("table", "grid", "options", "expected"),
    [
        ([[MID, TOP]], [[LOW, MID, TOP]], {}, [2, 3]),
        ([[TOP, MID, LOW]], [[LOW, (1, 2.5001), TOP]], {}, [3, 2, 1]),
        ([["< 1", "1 - 2.5", "> 2.5"]], [[LOW, MID, TOP]], {"bins": (1, 3)}, [1, 3]),
        ([[LOW, MID, (2.5, 3)]], [[LOW, MID, TOP]], {"bins": range(1, 3)}, [1, 2]),
        ([[LOW, MID]], [[LOW, MID, LOW, MID]], {"grid_bins": "3-4"}, [3, 4]),
        ([["a", "b", "c"]], [[LOW, MID, TOP]], {"bins": 2}, [2]),
        ([["a", "b"]], [[LOW, MID, TOP]], {"grid_bins": np.array([3, 1])}, [3, 1]),
        ([[(66, 116)] * 2, [1, 2]], [[LOW, MID]], {}, [1, 2]),
        ([[TOP, TOP, MID], [LOW, MID, LOW]], [[LOW, LOW, MID], [MID, TOP, TOP]], {}, [2, 3, 1]),
        ([[6, 1.7, 0.5]], [[LOW, MID, TOP]], {}, [3, 2, 1]),
        ([[0.2, 0.1]], [[10, 30]], {"in_order": True}, [1, 2]),
        ([[0.1, 0.2], [30, 10]], [[10, 10, 30], [0.1, 0.2, 0.1]], {}, [3, 2]),
    ],
)
def test_bins_are_matched_by_their_edges_or_else_in_order(table, grid, options, expected):
    assert matched(table, grid, **options) == expected


@pytest.mark.parametrize(
    ("table", "grid", "options", "message"),
    [
        ([LOW, MID], [LOW, MID, LOW, MID], {}, "2 have its edges.*`grid_bins=`"),
        ([LOW, MID], [LOW, MID, TOP], {"grid_bins": "2-3"}, "Bin 1 .* 0 have its edges"),
        ([LOW, "> 1"], [LOW, MID, TOP], {"grid_bins": "1-2"}, r"Bin 2 is \[1.0, inf\]"),
        ([0.2, 0.1, 0.303], [0.1, 0.2, 0.3], {}, r"Bin 3 is \[0.303\].*\[0.3\].*`in_order=True`"),
        ([5.5, 11], [LOW, TOP], {}, r"Bin 2 is \[11.0\]"),
        ([0.5, 1.7], [LOW, MID, TOP], {}, "has 2 bins, but grid has 3"),
        (["a", "b"], [LOW, MID, TOP], {}, "has 2 bins, but grid has 3"),
        ([LOW, MID], [LOW, MID], {"bins": [0, 1]}, "has '0', but t.csv has the bins 1 to 2"),
        ([LOW, MID], [LOW, MID], {"bins": "2,1"}, "rising order"),
        ([LOW, MID], [LOW, MID], {"grid_bins": "1-2 2"}, "bin 2 twice"),
    ],
)
def test_a_doubtful_match_is_refused(table, grid, options, message):
    with pytest.raises(InputError, match=message):
        matched([table], [grid], **options)


def test_a_variable_is_not_ignored_because_the_other_agrees():
    with pytest.raises(InputError, match=r"Bin 3 is \[0.303\]"):
        matched([[10, 10, 30], [0.2, 0.1, 0.303]], [[10, 10, 30], [0.1, 0.2, 0.3]])


def test_the_command_chooses_bins_and_the_result_records_them(ninety, capsys):
    words = [*write_measurement(ninety[1]), "--bins", "1", "3", "--tolerance", "1.645", "-o", "new"]
    assert main(["profile", str(ninety[0]), *words]) == 0
    result = json.loads(Path("new/constraint.json").read_text())
    exact = closed_form(COVARIANCE[::2, ::2], SLOPES[:, ::2], (DATA - CENTRAL)[::2])
    np.testing.assert_allclose(result["values"], exact[0], atol=1e-5)
    assert "new (bins 1,3; predicted by bins 1,3)" in result["description"]
    assert "Chosen: bins 1,3" in capsys.readouterr().out


#: Events in five bins, with a thin tail. Their shares have a multinomial covariance.
EDGES = np.array([0, 1, 2, 4, 7, 15.0])
BINS, WIDTHS = list(zip(EDGES[:-1].tolist(), EDGES[1:].tolist(), strict=True)), np.diff(EDGES)
COUNTS, EXPECTED = np.array([4137, 3219, 1871, 742, 31.0]), np.array([4200, 3100, 1900, 770, 30.0])
SHARES = COUNTS / COUNTS.sum()
SINGULAR = (np.diag(SHARES) - np.outer(SHARES, SHARES)) / COUNTS.sum() / np.outer(WIDTHS, WIDTHS)
NEYMAN = ((COUNTS - EXPECTED) ** 2 / COUNTS).sum()


def rounded(values, digits):
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(values)


def shape_chi2(parent, digits=17, axes=(BINS,), errors=None, **options):
    """The predictions are cross sections, and each member has another total."""
    totals = 7 * (1 + 0.1 * hessian_members("hessian")[:, :1]) / WIDTHS
    np.save("p.npy", totals * EXPECTED)
    np.save("c.npy", rounded(SINGULAR, digits))
    values = rounded(SHARES / WIDTHS, digits + 2).tolist()
    path = download("t.csv", axes, variable(values, errors, unit=""))
    options = {"covariance": None if errors else "c.npy", "predictions": "p.npy"} | options
    found = Measurement(path, **options).likelihood(parent)
    chi2 = 2 * found.cost(np.eye(4))
    assert len(found.data) == 4
    np.testing.assert_allclose(chi2, chi2[-1])
    return chi2[0]


@pytest.mark.parametrize(("digits", "tolerance"), [(17, 1e-9), (3, 0.01), (2, 0.1)])
def test_a_singular_covariance_gives_one_chi2_whichever_bin_is_dropped(parent, digits, tolerance):
    chi2 = shape_chi2(parent, digits)
    assert chi2 == pytest.approx(NEYMAN, rel=tolerance)
    for dropped in range(5):
        bins = np.delete(np.arange(1, 6), dropped)
        assert shape_chi2(parent, digits, bins=bins) == pytest.approx(chi2, rel=1e-7)
    assert shape_chi2(parent, digits, bins="2-5", grid_bins="2-5") == pytest.approx(chi2, rel=1e-7)


def test_every_way_to_publish_a_shape_gives_its_chi2(parent):
    sigma = np.sqrt(SINGULAR.diagonal())
    stat = [[("stat", size)] for size in sigma.tolist()]
    poisson = [[("stat", size)] for size in (COUNTS**0.5 / COUNTS.sum() / WIDTHS).tolist()]
    correlation = matrix_file("r.csv", BINS, SINGULAR / np.outer(sigma, sigma))
    for options in (
        {"axes": ()},
        {"axes": ([*BINS[:-1], "> 7"],)},
        {"errors": stat, "correlation": correlation},
        {"errors": stat, "covariance": matrix_file("m.csv", [1, 2, 3, 4], SINGULAR[:4, :4])},
        {"errors": poisson, "normalised": True},
    ):
        assert shape_chi2(parent, **options) == pytest.approx(NEYMAN), options
    with pytest.raises(InputError, match="not positive definite"):
        shape_chi2(parent, normalised=False)


def test_errors_in_per_cent_scale_with_the_normalised_prediction(parent):
    errors = [[("stat", f"{100 / count**0.5}%"), ("lumi", "3%")] for count in COUNTS]
    sigma = EXPECTED / COUNTS**0.5
    # A free normalisation, fitted by least squares.
    pulls, along = (COUNTS - EXPECTED) / sigma, EXPECTED / sigma
    exact = pulls @ pulls - (pulls @ along) ** 2 / (along @ along)
    assert shape_chi2(parent, errors=errors, normalised=True) == pytest.approx(exact)


def test_a_grid_is_normalised_to_shares_and_its_bins_are_chosen(parent):
    grid = Path("g.pineappl.lz4")
    write_fk_table(grid, [0.2], [[2]], EXPECTED[:, None, None], basis="Pdg", widths=WIDTHS)
    np.save("c.npy", SINGULAR * np.outer(WIDTHS, WIDTHS))
    path = download("t.yaml", [BINS], variable(SHARES.tolist()))
    found = Measurement(path, covariance="c.npy", grid=grid).likelihood(parent)
    assert 2 * found.cost(np.eye(4)) == pytest.approx([NEYMAN] * 4)
    planned = Measurement(grid, precision=0.1, grid_bins="2,4").likelihood(parent)
    assert planned.data[0] / planned.data[1] == pytest.approx(3100 / (770 / 3))


def test_cross_sections_per_bin_are_not_mistaken_for_a_change_of_unit():
    path = download("t.csv", [BINS], variable(EXPECTED.tolist(), [[("stat", 1)]] * 5))
    grid, densities = PredictedBins("grid", Bins(5), WIDTHS), (EXPECTED / WIDTHS)[None]
    with pytest.raises(InputError, match="`per_bin=True`"):
        Measurement(path).table_data(grid).predicted(densities * [2, 2.2, 2.4, 2.2, 3])
    for per_bin, expected in ((True, EXPECTED), (False, densities[0])):
        found = Measurement(path, per_bin=per_bin).table_data(grid).predicted(densities)
        np.testing.assert_allclose(found[0], expected)


def test_a_singular_matrix_for_absolute_values_is_asked_about():
    def compared(factor, **options):
        np.save("c.npy", factor**2 * SINGULAR)
        path = download("t.csv", [BINS], variable((factor * SHARES / WIDTHS).tolist()))
        return len(Measurement(path, covariance="c.npy", **options).table_data().values)

    with pytest.raises(InputError, match="do not sum to 1"):
        compared(52)
    assert compared(52, normalised=True) == compared(1000) == 4


def test_a_shape_with_predictions_for_only_some_bins_is_asked_about(ninety, capsys):
    np.save("c.npy", SINGULAR)
    np.save("p.npy", np.tile((EXPECTED / EXPECTED.sum() / WIDTHS)[:4], (9, 1)))
    download("t.csv", [BINS], variable((SHARES / WIDTHS).tolist()))
    words = f"profile {ninety[0]} t.csv --covariance c.npy --predictions p.npy --bins 1-4"
    words = [*words.split(), "--tolerance", "1.645", "-o", "new"]
    assert main(words) == 1
    assert "add --not-normalised if these are normalised already" in capsys.readouterr().err
    assert main([*words, "--not-normalised"]) == 0
    assert f"goes from {NEYMAN:.1f}" in capsys.readouterr().out


def test_strong_anticorrelations_are_not_taken_for_a_normalisation():
    Path("t.csv").write_text("value\n10\n20\n")
    Path("c.csv").write_text("2,-1.98\n-1.98,2\n")
    assert len(Measurement("t.csv", covariance="c.csv").table_data().values) == 2
