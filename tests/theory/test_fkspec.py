import itertools

import numpy as np
import pytest

from n3fit.errors import InputError
from n3fit.theory import FKSpec, common_grid, load_observable
from n3fit.theory.fkspec import OPERATIONS, TableFile
from tests.toy import Q0, write_fk_table

FORMULAS = {
    "NULL": lambda a: a,
    "ADD": lambda a, b: a + b,
    "RATIO": lambda a, b: a / b,
    "ASY": lambda a, b: (a - b) / (a + b),
    "SMN": lambda a, b, c, d: (a + b) / (c + d),
    "SMT": lambda *terms: sum(terms),
    "COM": lambda *terms: sum(terms[:10]) / sum(terms[10:]),
}


@pytest.fixture
def file(tmp_path):
    """Make a table, each on a grid of its own, that predicts `values` if xf = 1."""
    numbers = itertools.count(1)

    def write(values, hadrons=1, cfactor=None, **settings):
        n = next(numbers)
        x, path = 0.5 / n, tmp_path / f"{n}.lz4"
        kernel = np.reshape(values, (-1, 1, *[1] * hadrons)) * x**hadrons
        write_fk_table(path, [x], [[21] * hadrons], kernel)
        if cfactor:
            settings["cfactors"] = (tmp_path / f"{n}.dat",)
            settings["cfactors"][0].write_text("*\n*\n" + "".join(f"{c} 0\n" for c in cfactor))
        return TableFile(path, **settings)

    return write


def predict(operation, operands, ndata, kept):
    observable = load_observable(FKSpec("SET", ndata, Q0, operation, operands), np.array(kept))
    x = common_grid([observable])
    return observable.predict(x, np.ones((1, len(x), 14)))[0]


@pytest.mark.parametrize("operation", [name for name in OPERATIONS if "ABS" not in name])
def test_operations_on_mixed_kinds_and_grids(file, operation):
    values = 1 + np.random.default_rng(1).random((len(OPERATIONS[operation][0]), 3))
    operands = [[file(row, hadrons=1 + n % 2)] for n, row in enumerate(values)]
    expected = FORMULAS[operation](*values)[[0, 2]]
    np.testing.assert_allclose(predict(operation, operands, 3, [0, 2]), expected)


def test_factors_come_before_shifts_and_cuts(file):
    operand = [file([1, 2], factor=10), file([3, 4, 5], cfactor=[2, 3, 4], factor=0.5, shift=2)]
    np.testing.assert_allclose(predict("NULL", [operand], 7, [1, 4, 6]), [20, 3, 10])


@pytest.mark.parametrize(
    ("total", "cfactor"), [([4], [2]), ([4, 0, 0, 0, 0], [2]), ([4, 0], [2, 7])]
)
def test_a_total_escapes_the_cuts(file, total, cfactor):
    operands = [[file([1, 2, 4])], [file(total, cfactor=cfactor)]]
    np.testing.assert_allclose(predict("RATIO", operands, 3, [1, 2]), [0.25, 0.5])


def test_a_ratio_of_two_padded_totals(file):
    assert predict("RATIO", [[file([2, 0])], [file([4, 0, 0])]], 1, [0]) == pytest.approx(0.5)


def test_bins_must_match_points(file):
    with pytest.raises(InputError, match="SET has 2 points, but there are 3 bins"):
        predict("NULL", [[file([1, 2, 3])]], 2, [0])
    with pytest.raises(InputError, match=r"from point 2.*no bin"):
        predict("NULL", [[file([1, 2])]], 3, [0, 2])
    with pytest.raises(InputError, match=r"from point 0.*no bin"):
        predict("NULL", [[file([1, 2], shift=1)]], 3, [0, 2])
    with pytest.raises(InputError, match="has 1 C-factors"):
        predict("NULL", [[file([1, 2], cfactor=[2])]], 2, [0])


def test_a_denominator_that_is_always_zero_is_refused(file):
    with pytest.raises(InputError, match="zero for point 2"):
        predict("RATIO", [[file([1, 2, 3])], [file([1, 2, 0])]], 3, [1, 2])
