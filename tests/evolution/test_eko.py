"""All around eko's solver. That is too slow for here: see benchmarks/compare_evolution.py."""

import logging
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit.errors import InputError
from n3fit.evolution import Scale, evolver, interpolation
from n3fit.fit.export import export
from n3fit.flavours import PHOTON_FIRST_IDS
from n3fit.pdf.lhagrid import read_info
from n3fit.theory import read_card
from n3fit.xgrids import EXPORT_X
from tests.evolution import les_houches as lh
from tests.toy import Q0, THEORY_ID, read_partons, toy_partons
from tests.toy_fit import write_fit, write_theory

pytest.importorskip("eko", reason="needs the eko extra")

from eko.io.items import Operator
from eko.io.struct import EKO

from n3fit.evolution import computed
from n3fit.evolution.computed import singlet_solution
from n3fit.evolution.operator import read_operator

SCALES = [Scale(Q0, 4), Scale(4.92, 4), Scale(4.92, 5), Scale(100.0, 5)]


def times(factor, size):
    """Return eko's tensor for multiplying by a number."""
    return factor * np.eye(14 * size).reshape(14, size, 14, size)


@pytest.fixture
def theory(tmp_path, monkeypatch):
    write_theory(tmp_path, ModEv="TRN")
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "cache"))
    return read_card(THEORY_ID)


def write_operator(path, theory, scales=SCALES, mixing=None):
    """Write an archive whose operator multiplies by Q/Q0, or else only mixes the partons."""
    x = computed.operator_nodes(40)
    cards = computed.theory_card(theory), computed.operator_card(theory, x, scales)
    with EKO.create(path) as builder:
        eko = builder.load_cards(*cards).build()
        for q, nf in scales:
            matrix = np.eye(14) * q / Q0 if mixing is None else mixing
            eko[q**2, nf] = Operator(np.einsum("ab,ij->aibj", matrix, np.eye(len(x))))
    return path


def test_a_real_operator_agrees_with_hoppet(shared):
    theory, x = replace(lh.FOUR_FLAVOURS, PTO=0), computed.operator_nodes(200)
    x = np.concatenate([[1e-7], x[x > 1.1e-7]])
    initial, points = lh.initial(x)[None], interpolation(x, np.array([1e-5, 1e-3, 0.1, 0.3]))
    with_eko = evolver(theory, x, shared / "samples/eko_v0.15.tar")
    with_hoppet = evolver(theory, x, scales=with_eko.scales)
    found, expected = (points @ solver.evolve(initial)[0, 0] for solver in (with_eko, with_hoppet))
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    np.testing.assert_allclose(with_eko.alphas, with_hoppet.alphas, rtol=1e-6)


def test_an_installed_operator_gives_the_set_its_scales_and_coupling(theory, tmp_path):
    (tmp_path / "ekos").mkdir()
    write_operator(tmp_path / f"ekos/eko_{THEORY_ID}.tar", theory)
    nodes, xf = read_partons(export(write_fit(tmp_path / "toy", [1]), 1) / "toy_0001.dat")
    assert [subgrid.q for subgrid in nodes] == [(Q0, 4.92), (4.92, 100.0)]
    np.testing.assert_allclose(xf[3] * Q0 / 100, toy_partons(EXPORT_X, 1), rtol=1e-3, atol=1e-4)
    # As in the .info file that NNPDF's code writes for these parameters
    expected = [0.33074890793594997, 0.2134901078890125]
    np.testing.assert_allclose(evolver(theory, EXPORT_X).alphas[:2], expected, rtol=1e-9)


def test_an_operator_without_the_upper_side_of_a_threshold_leaves_no_gap(theory, tmp_path):
    """NNPDF's operators are like this."""
    above = [Scale(q, 5) for q in (5.549362, 6.289745, 7.165069, 8.205287, 9.448125, 10.94138)]
    path = write_operator(tmp_path / "gap.tar", theory, [*SCALES[:2], *above])
    folder = export(write_fit(tmp_path / "toy", [1]), 1, operator_file=path)
    nodes, xf = read_partons(folder / "toy_0001.dat")
    assert nodes[0].q[-1] == nodes[1].q[0] == 4.92
    np.testing.assert_allclose(xf[2], xf[1], rtol=1e-4, atol=1e-9)
    # α_s jumps there. The second value is that of NNPDF4.0, which has these parameters.
    found = read_info(folder)["AlphaS_Vals"][1:3]
    np.testing.assert_allclose(found, [0.2134901, 0.21377883], rtol=2e-6)
    path = write_operator(tmp_path / "wide.tar", theory, [*SCALES[:2], *above[-2:]])
    with pytest.raises(InputError, match=r"wide\.tar has too few scales with 5 flavours"):
        evolver(theory, EXPORT_X, path)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"alphas": 0.119}, "alphas"), ({"PTO": 1}, "PTO"), ({"q0": 1.6}, "Q0"),
        ({"ModEv": "EXA"}, "ModEv"), ({"mb": 4.5}, "mc, mb"), ({"kbThr": 2.0}, "thresholds"),
    ],
)  # fmt: skip
def test_another_theorys_operator_is_refused(theory, tmp_path, changes, key):
    path = write_operator(tmp_path / "other.tar", replace(theory, **changes), SCALES[-1:])
    with pytest.raises(InputError, match=f"not an operator of theory {THEORY_ID}. It has {key}"):
        evolver(theory, EXPORT_X, path)


N3LO, QED = {"PTO": 3}, {"QED": 2, "ModEv": "EXA", "alphaqed": 0.0077}


@pytest.mark.parametrize(
    ("kind", "changes", "key"),
    [
        (N3LO, {"PTO": 2}, "PTO"), (N3LO, {"use_fhmruvv": False}, "use_fhmruvv"),
        (N3LO, {"n3lo_ad_variation": (0, 1, 0, 0, 0, 0, 0)}, "n3lo_ad_variation"),
        (QED, {"QED": 0}, "PTO and QED"), (QED, {"alphaqed": 0.0075}, "alphaqed"),
        ({"polarised": True}, {"polarised": False}, "polarized"),
    ],
)  # fmt: skip
def test_an_operator_serves_only_its_own_kind_of_theory(theory, tmp_path, kind, changes, key):
    own = replace(theory, **kind)
    path = write_operator(tmp_path / "own.tar", own, SCALES[-1:])
    assert evolver(own, EXPORT_X, path).scales == (SCALES[-1],)
    with pytest.raises(InputError, match=f"It has {key}"):
        evolver(replace(own, **changes), EXPORT_X, path)


def test_a_qed_operator_keeps_the_photon_and_tells_up_from_down(theory, tmp_path):
    theory, mixing, at = replace(theory, **QED), np.eye(14), PHOTON_FIRST_IDS.index
    for quark in (2, -2):
        mixing[at(quark), at(quark)], mixing[at(22), at(quark)] = 0.9, 0.1
    path = write_operator(tmp_path / "qed.tar", theory, SCALES[-1:], mixing)
    initial = toy_partons(EXPORT_X)
    initial[:, -1] = 0.01 * (1 - EXPORT_X) ** 4
    found = evolver(theory, EXPORT_X, path).evolve(initial[None])[0, 0]
    expected = np.roll(np.roll(initial, 1, axis=1) @ mixing.T, -1, axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def as_of_0_13_4(path, **bases):
    """Rewrite an archive in the layout of eko 0.13.4, which had solved on other nodes."""
    folder = path.with_suffix("")
    with tarfile.open(path) as archive:
        archive.extractall(folder, filter="data")
    files = [folder / f"{name}.yaml" for name in ("metadata", "theory", "operator")]
    metadata, physics, operator = (yaml.safe_load(file.read_text()) for file in files)
    x = metadata.pop("xgrid")
    usual = {"xgrid": x, "inputgrid": x, "targetgrid": x, "inputpids": None, "targetpids": None}
    metadata |= {"version": "0.13.4", "data_version": 1, "bases": usual | bases}
    scale, flavours = physics["couplings"].pop("ref")
    physics["couplings"] |= {"scale": scale, "num_flavs_ref": flavours, "max_num_flavs": 5}
    physics["heavy"] |= {"intrinsic_flavors": [4], "num_flavs_init": 4, "num_flavs_max_pdf": 5}
    operator["mu0"] = operator.pop("init")[0]
    for file, content in zip(files, (metadata, physics, operator), strict=True):
        file.write_text(yaml.safe_dump(content))
    with tarfile.open(old := path.with_name("old.tar"), "w") as archive:
        archive.add(folder, ".")
    return old


def test_an_old_operator_acts_on_the_nodes_to_which_it_was_moved(theory, tmp_path):
    path = write_operator(tmp_path / "new.tar", theory, SCALES[-1:])
    for size in (40, 25):
        solved_on = np.geomspace(1e-9, 1, size).tolist()
        found = read_operator(as_of_0_13_4(path, xgrid=solved_on), theory)
        np.testing.assert_array_equal(found.x, computed.operator_nodes(40))
    for bases, reason in (
        ({"xgrid": solved_on, "inputgrid": None, "targetgrid": None}, "lists 25 nodes"),
        ({"targetgrid": solved_on}, "on different nodes"),
        ({"inputpids": [0] * 14}, "another basis"),
    ):
        with pytest.raises(InputError, match=reason):
            read_operator(as_of_0_13_4(path, **bases), theory)


def test_bad_archives_are_refused(theory, tmp_path):
    whole = write_operator(tmp_path / "whole.tar", theory, SCALES[-1:])
    with pytest.raises(InputError, match="single scale"):
        export(write_fit(tmp_path / "toy", [1]), 1, operator_file=whole)
    (tmp_path / "cut.tar").write_bytes(whole.read_bytes()[:6000])
    (tmp_path / "text.tar").write_text("Not Found")
    with tarfile.open(tmp_path / "escaping.tar", "w") as archive:
        archive.add(tmp_path / "text.tar", "../escaped")
    with tarfile.open(tmp_path / "foreign.tar", "w") as archive:
        archive.add(tmp_path / "text.tar", "notes")
    for name in ("cut", "text", "escaping", "foreign"):
        with pytest.raises(InputError, match=f"Cannot read .*{name}.tar as an eko operator"):
            evolver(theory, EXPORT_X, tmp_path / f"{name}.tar")
    assert not list(tmp_path.rglob("escaped"))


def test_an_interrupted_computation_goes_on_where_it_stopped(theory, monkeypatch, caplog):
    calls = []

    def doubling(theory, cards, piece):
        calls.append(piece)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return times(2, len(cards.operator_card.xgrid))

    monkeypatch.setattr(computed, "_solve", doubling)
    caplog.set_level(logging.INFO, "n3fit")
    with pytest.raises(KeyboardInterrupt):
        evolver(theory, EXPORT_X, scales=SCALES[1:])
    with pytest.raises(InputError, match="not in the cache"):
        evolver(theory, EXPORT_X, scales=SCALES[1:], compute=False)
    evolver(theory, EXPORT_X, scales=SCALES[1:], cores=2)
    assert calls.count(calls[0]) == 1
    assert "step 4 of 4" in caplog.text

    initial = toy_partons(EXPORT_X)
    xf = evolver(theory, EXPORT_X, scales=SCALES[1:], compute=False).evolve(initial[None])[0]
    np.testing.assert_allclose(xf[[0, 2]], [2 * initial, 8 * initial], rtol=1e-4, atol=1e-6)
    with pytest.raises(InputError, match="not in the cache"):
        evolver(replace(theory, alphas=0.119), EXPORT_X, scales=SCALES[1:], compute=False)


def test_steps_that_earlier_versions_computed_are_found(theory, tmp_path, monkeypatch):
    """Versions 0.4.0 and 0.6.0 both wrote these bytes, with a solver that only doubles."""
    shutil.copytree(Path(__file__).parents[1] / "stored/cache_1", tmp_path / "cache")
    monkeypatch.setattr(computed, "version", lambda _: "0.15.8")
    monkeypatch.delattr(computed, "_solve")
    card, x = replace(read_card(90000001), ModEv="TRN"), computed.operator_nodes(5)
    ((step,),) = computed.compute_operator(card, [Scale(3.0, 4)], compute=False, x=x).paths
    np.testing.assert_allclose(step.matrices[0], 2 * np.eye(25), atol=1e-6)


def test_an_operator_is_read_even_if_the_cache_is_unwritable(theory, tmp_path):
    write_operator(tmp_path / "eko.tar", theory)
    (tmp_path / "cache").write_text("a file in the way")
    initial = toy_partons(EXPORT_X)
    xf = evolver(theory, EXPORT_X, tmp_path / "eko.tar").evolve(initial[None])[0]
    np.testing.assert_allclose(xf[1], 4.92 / Q0 * initial, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize(("order", "tolerance"), [(2, 1e-9), (3, 5e-13)])
def test_the_truncated_solution_is_the_expansion_of_the_ordered_one(order, tolerance):
    lo, *higher = np.random.default_rng(1).normal(size=(1 + order, 2, 2))
    u, a1, a0 = [np.eye(2), *higher], 1e-4, 3e-4
    after, before = (sum(a**n * term for n, term in enumerate(u)) for a in (a1, a0))
    expected = after @ lo @ np.linalg.inv(before)
    np.testing.assert_allclose(singlet_solution(lo, u, a1, a0), expected, rtol=0, atol=tolerance)
