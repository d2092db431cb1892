import numpy as np
import pytest
from pineappl.fk_table import FkTable

from n3fit.errors import InputError
from n3fit.flavours import EVOLUTION_FROM_PARTONS, PARTON_IDS
from n3fit.theory import read_grid, read_table
from n3fit.theory.reader import read_cfactor
from tests.toy import Q0, toy_partons, write_fk_table

X = np.geomspace(1e-3, 0.8, 5)


def assert_agrees_with_pineappl(path):
    def xfx(pid, x, q2):
        return toy_partons(np.array([x]))[0, PARTON_IDS.index(pid)]

    stored, table = FkTable.read(str(path)), read_table(path, Q0)
    expected = stored.convolve(stored.convolutions[:1], [xfx])
    xf = toy_partons(table.x) @ EVOLUTION_FROM_PARTONS.T
    np.testing.assert_allclose(table.convolve(table.x, xf[None])[0], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("basis", "channels"),
    [
        ("Evol", [[21], [100], [203]]),
        ("Evol", [[21, 100], [100, 21], [200, 108]]),
        ("Pdg", [[21], [2], [-3]]),
        ("Pdg", [[2, -1], [21, 4], [-1, 2]]),
    ],
)
def test_predictions_are_those_of_pineappl(tmp_path, basis, channels):
    kernel = np.random.default_rng(1).random((2, 3, *[len(X)] * len(channels[0])))
    write_fk_table(tmp_path / "fk", X, channels, kernel, widths=[0.5, 3], basis=basis)
    assert_agrees_with_pineappl(tmp_path / "fk")


def test_an_official_table(shared):
    (path,) = shared.glob("samples/official_fk_*")
    assert_agrees_with_pineappl(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q0": 1.0}, "Q0 = 1 GeV"),
        ({"hadron": -2212}, "hadron -2212"),
        ({"channels": [[2]]}, "evolution basis"),
        ({"kernel": np.full((1, 1, 5), np.inf)}, "not finite"),
    ],
)
def test_unusable_tables_are_refused(tmp_path, changes, message):
    write_fk_table(
        tmp_path / "fk", X, **{"channels": [[21]], "kernel": np.ones((1, 1, 5))} | changes
    )
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "fk", Q0)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_a_truncated_table_gives_one_error_and_no_panic(tmp_path, capfd, share):
    path = tmp_path / "fk"
    write_fk_table(path, X, [[21]], np.random.default_rng(1).random((20, 1, 5)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path}.*truncated"):
        read_table(path, Q0)
    assert capfd.readouterr().err == ""


def test_a_grid_is_not_an_fk_table(shared, capfd):
    with pytest.raises(InputError, match="evolved"):
        read_table(shared / "grids/ATLAS_WP_7TEV.pineappl.lz4", Q0)
    assert capfd.readouterr().err == ""


def test_cfactors_follow_the_header(tmp_path):
    (path := tmp_path / "cf").write_text("****\nDate: 2016\n1 2\n****\n1.5 0.1\n\n 2e0\t0\n")
    assert read_cfactor(path).tolist() == [1.5, 2.0]


@pytest.mark.parametrize("text", ["", "1.0 0.0\n", "*\n*\none 0\n", "*\n*\nnan 0\n"])
def test_bad_cfactors_are_refused(tmp_path, text):
    (path := tmp_path / "cf").write_text(text)
    with pytest.raises(InputError, match=str(path)):
        read_cfactor(path)


def test_a_grid_must_exist_and_take_protons_or_antiprotons(tmp_path):
    path, kernel = tmp_path / "grid", np.ones((1, 1, 5))
    with pytest.raises(FileNotFoundError):
        read_grid(path)
    write_fk_table(path, X, [[21]], kernel, hadron=-2212)
    assert read_grid(path).bins() == 1
    write_fk_table(path, X, [[21]], kernel, hadron=211)
    with pytest.raises(InputError, match="unpolarised proton"):
        read_grid(path)
