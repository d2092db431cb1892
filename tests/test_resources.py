import os

import pytest

from n3fit import resources
from n3fit.errors import InputError
from n3fit.resources import MissingResource


def make_set(parent, name="set"):
    (parent / name).mkdir(parents=True)
    (parent / name / f"{name}.info").touch()
    return parent / name


@pytest.fixture
def profile(tmp_path, monkeypatch):
    path = tmp_path / "config/NNPDF/nnprofile.yaml"
    path.parent.mkdir(parents=True)
    path.write_text(f"nnpdf_share: {tmp_path}/share\ndata_path: [mine]\nfit_urls: []\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return path


def test_theories_are_found_in_order(tmp_path, monkeypatch, profile):
    monkeypatch.setenv("N3FIT_PATH", f"{tmp_path}/a{os.pathsep}{tmp_path}/b")
    for root in ("share", "b", "a"):
        (folder := tmp_path / root / "theories/theory_7").mkdir(parents=True)
        assert resources.find_theory(7) == folder


def test_pdf_sets_are_found_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    monkeypatch.setenv("LHAPDF_DATA_PATH", str(tmp_path / "lhapdf"))
    monkeypatch.chdir(tmp_path)
    for parent in (".", "lhapdf", "pdfs"):
        folder = make_set(tmp_path / parent)
        assert resources.find_pdf("set") == folder
    assert resources.find_pdf("lhapdf/set/") == tmp_path / "lhapdf/set"


def test_shipped_folders_are_in_the_wheel_or_else_beside_the_package(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "__file__", str(tmp_path / "n3fit/resources.py"))
    assert resources.embedded_folder() == tmp_path / "theory_grids"
    (tmp_path / "n3fit/theory_grids").mkdir(parents=True)
    assert resources.embedded_folder() == tmp_path / "n3fit/theory_grids"
    assert resources.runcards_folder() == tmp_path / "runcards"


def test_the_users_folder_precedes_the_embedded_one(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "__file__", str(tmp_path / "n3fit/resources.py"))
    monkeypatch.setattr(resources, "user_folder", lambda: tmp_path / "user")
    for root in ("theory_grids", "user"):
        (theory := tmp_path / root / "theories/theory_7").mkdir(parents=True)
        pdf = make_set(tmp_path / root / "pdfs")
        assert (resources.find_theory(7), resources.find_pdf("set")) == (theory, pdf)


def test_a_missing_set_says_where_it_was_sought_and_what_is_near(tmp_path, monkeypatch):
    monkeypatch.setenv("LHAPDF_DATA_PATH", str(tmp_path))
    make_set(tmp_path, "CT18NNLO")
    with pytest.raises(MissingResource, match=f"{tmp_path}.*Did you mean 'CT18NNLO'"):
        resources.find_pdf("CT18NLO")


def test_what_is_missing_can_be_fetched():
    with pytest.raises(MissingResource, match="`n3fit fetch --theory 7`"):
        resources.find_theory(7)
    with pytest.raises(MissingResource, match="`n3fit fetch --pdf absent`"):
        resources.find_pdf("absent")


def test_fits_are_found_by_path_or_by_name(tmp_path, profile):
    (fit := tmp_path / "share/results/old").mkdir(parents=True)
    assert resources.find_fit("old") == resources.find_fit(fit) == fit
    with pytest.raises(MissingResource, match="share/results"):
        resources.find_fit("older")


def test_data_roots(tmp_path, monkeypatch, profile):
    monkeypatch.setenv("N3FIT_PATH", f"{tmp_path}{os.pathsep}{tmp_path}/absent")
    roots = (tmp_path / "commondata", tmp_path / "share/mine")
    for root in roots:
        root.mkdir(parents=True)
    assert resources.data_roots() == roots


@pytest.mark.parametrize("text", ["[", "a sentence", "theories_path: [1, 2]"])
def test_a_bad_profile_is_named(profile, text):
    profile.write_text(text)
    with pytest.raises(InputError, match="nnprofile"):
        resources.find_theory(7)


def test_a_chosen_profile_must_exist(tmp_path, monkeypatch):
    monkeypatch.setenv("NNPDF_PROFILE_PATH", str(tmp_path / "absent.yaml"))
    with pytest.raises(InputError, match="NNPDF_PROFILE_PATH"):
        resources.find_theory(7)
