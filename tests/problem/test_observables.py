"""The cache of each dataset's tables, against tables that are read from their files."""

import shutil

import numpy as np
import pytest

from n3fit import check
from n3fit.problem import observables
from n3fit.problem.inputs import resolve_inputs
from n3fit.runcard import parse_runcard
from n3fit.theory import common_grid, load_observable
from tests.toy import THEORY_ID


@pytest.fixture
def theory(toy_world, toy_card, tmp_path, monkeypatch):
    """The folder of a copy of the toy theory, all of whose tables count as large."""
    shutil.copytree(toy_world[0], tmp_path / "world")
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path / "world"))
    monkeypatch.setenv("N3FIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(observables, "LARGE_TABLES", 0)
    return tmp_path / "world" / "theories" / f"theory_{THEORY_ID}"


def assert_as_read(card):
    inputs = resolve_inputs(parse_runcard(card))
    found = observables.load_observables(inputs, inputs.all_entries)
    for entry, observable in zip(inputs.all_entries, found, strict=True):
        read = load_observable(entry.tables[THEORY_ID], inputs.kept(entry.info))
        x = common_grid([read])
        xf = np.random.default_rng(0).random((1, len(x), 14))
        np.testing.assert_allclose(observable.predict(x, xf), read.predict(x, xf), rtol=1e-12)


def test_a_second_runcard_reads_no_table_again(theory, toy_card, monkeypatch):
    assert_as_read(toy_card())
    monkeypatch.setattr(observables, "load_observable", None)
    assert_as_read(toy_card(dataset_inputs=toy_card()["dataset_inputs"][1:]))


def test_other_cuts_factors_or_tables_are_read_again(theory, toy_card):
    assert_as_read(toy_card())
    assert_as_read(toy_card(datacuts={"t0pdfset": "toy", "q2min": 1.0}))
    (theory / "cfactor/CF_QCD_Z.dat").write_text("*\n*\n" + "1.3 0.0\n" * 18)
    shutil.copy(theory / "fastkernel/F2D.pineappl.lz4", theory / "fastkernel/F2P.pineappl.lz4")
    assert_as_read(toy_card())


def test_a_damaged_first_table_does_not_keep_the_others_out_of_the_cache(
    theory, toy_card, monkeypatch
):
    first, *others = toy_card()["dataset_inputs"]
    (file, *_) = resolve_inputs(parse_runcard(toy_card())).datasets[0].tables[THEORY_ID].files
    file.path.write_bytes(b"no table")
    assert not check(toy_card(dataset_inputs=[first, others[-1]])).can_start
    monkeypatch.setattr(observables, "load_observable", None)
    inputs = resolve_inputs(parse_runcard(toy_card(dataset_inputs=[others[-1]])))
    assert len(observables.load_observables(inputs, inputs.datasets)) == 1


def test_check_names_each_table_that_was_damaged_after_it_was_cached(theory, toy_card):
    assert check(toy_card()).can_start
    for stem in ("F2", "WP"):
        (theory / f"fastkernel/{stem}.pineappl.lz4").write_bytes(b"no table")
    first, second = check(toy_card()).faults
    assert "F2.pineappl.lz4: it is truncated" in first
    assert "WP.pineappl.lz4: it is truncated" in second
