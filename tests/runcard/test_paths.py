"""Relative paths in a runcard, and in the copy that a fit keeps of it."""

import shutil
from pathlib import Path

import pytest
import yaml

from n3fit.errors import InputError
from n3fit.fit.job import FitJob
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.named_pdfs import find_start_weights
from n3fit.problem.trial_specs import trial_cards
from n3fit.runcard import changed, load_runcard, locate, locate_pdf
from tests.toy import write_pdf_set


@pytest.fixture
def write(toy_card, tmp_path, monkeypatch):
    """A function that writes project/cards/fit.yml. The working folder is project."""
    (tmp_path / "project/cards").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")

    def card(**keys):
        Path("cards/fit.yml").write_text(yaml.safe_dump(toy_card(**keys)))
        return load_runcard("cards/fit.yml")

    return card


def test_a_file_is_found_in_either_place_but_never_guessed(write):
    card = write(theorycovmatconfig={"user_covmat_path": "s.csv"})
    with pytest.raises(InputError, match="in the working folder or beside the runcard"):
        resolve_inputs(card)
    for place in (Path("s.csv").absolute(), Path("cards/s.csv").absolute()):
        place.write_text("one")
        assert resolve_inputs(changed(card, {"mcseed": 9}, "")).user_matrix == place
    Path("s.csv").write_text("two")
    with pytest.raises(InputError, match="these differ"):
        resolve_inputs(card)


def test_sets_fits_and_scans_are_found_beside_the_runcard(write):
    for name in ("toy", "mine"):
        write_pdf_set(Path("cards", name), members=1)
    Path("cards/old/nnfit/replica_1").mkdir(parents=True)
    Path("cards/old/nnfit/replica_1/w.h5").touch()
    card = write(datacuts={"t0pdfset": "mine"}, load_weights_from_fit="old")
    assert resolve_inputs(card).t0.path == Path("cards/mine/mine_0000.dat").absolute()
    assert find_start_weights(card, [1])[1].samefile("cards/old/nnfit/replica_1/w.h5")
    with pytest.raises(InputError, match="cards/old is no scan"):
        trial_cards(changed(card, {"trial_specs.hyperscan": "old", "parameters": None}, ""))
    # An installed set goes first, as it does before one in the working folder.
    assert locate_pdf(card, "toy") == "toy"
    shutil.copytree("cards/mine", "mine")
    assert Path(locate(card, "mine")).is_dir()
    Path("mine/mine_0000.dat").write_text("other")
    with pytest.raises(InputError, match="these differ"):
        locate(card, "mine")


def test_a_fits_copy_of_the_runcard_works_from_anywhere(write, tmp_path, monkeypatch):
    write_pdf_set(Path("cards/sets/mine"), members=1)
    write(datacuts={"t0pdfset": "sets/mine"})
    FitJob.open("cards/fit.yml", None).set_up()
    monkeypatch.chdir(tmp_path)
    write_pdf_set(Path("sets/mine"), members=2)  # Another set has the same path from here.

    def t0_folder(fit):
        job = FitJob.open(f"{fit}/filter.yml", fit)
        job.check_inputs()
        return job.inputs.t0.path.parent.relative_to(tmp_path.resolve())

    assert t0_folder("project/fit") == Path("project/cards/sets/mine")
    shutil.copytree("project/fit", "elsewhere/deeper/fit")
    assert t0_folder("elsewhere/deeper/fit") == Path("project/cards/sets/mine")
    Path("project").rename("moved")
    assert t0_folder("moved/fit") == Path("moved/cards/sets/mine")
    Path("moved/fit/runcard_paths.json").write_text('{"format_')
    with pytest.raises(InputError, match=r"runcard_paths\.json is damaged"):
        t0_folder("moved/fit")
