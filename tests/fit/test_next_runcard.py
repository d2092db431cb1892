import numpy as np
import pytest

from n3fit.cli.main import main
from n3fit.flavours import PARTONS_FROM_EVOLUTION
from n3fit.runcard import load_runcard
from tests.report.fits import variation, write_fit


def power_laws(x, parameter):
    """Σ has xf = x^(−0.1 − parameter), and the rest have x^0.5 (1 − x)^3."""
    xf = np.tile(x**0.5 * (1 - x) ** 3, (14, 1))
    xf[0] = 0
    xf[[1, 12, 13]] = x ** (-0.1 - parameter)
    return xf.T @ PARTONS_FROM_EVOLUTION.T


def test_ranges_follow_the_effective_exponents(toy_card, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_fit(tmp_path / "first", toy_card(), 26, power_laws)
    assert main(["iterate", "first"]) == 0
    card = load_runcard("first_next.yml")
    assert card.datacuts.t0pdfset == str(tmp_path / "first")
    assert card.parameters.epochs == 1000
    ranges = {entry.fl: entry for entry in card.fitting.basis}

    alphas = np.sort([1.1 + variation(number) for number in range(1, 27)])
    low, median, high = alphas[4], np.median(alphas), alphas[21]
    expected = median + 2 * (low - median), median + 2 * (high - median)
    assert ranges["sng"].smallx == pytest.approx(expected, abs=1e-3)
    betas = [3 + 0.5 * np.log(x) / np.log(1 - x) for x in (0.95, 0.65)]
    assert ranges["v3"].largex == pytest.approx(betas, abs=1e-3)
    assert ranges["v3"].smallx == pytest.approx((0.5, 0.5), abs=1e-3)

    assert main(["iterate", "first"]) == 1
    assert "--force" in capsys.readouterr().err
    write_fit(tmp_path / "few", toy_card(), 3)
    assert main(["iterate", "few"]) == 1
    assert "at least 10" in capsys.readouterr().err
