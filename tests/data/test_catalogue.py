import re
import subprocess
import sys
from pathlib import Path

import pytest

from n3fit.data import (
    TheorySpec,
    UnknownDataset,
    find_dataset,
    find_entry,
    is_dataset,
    load_dataset,
)
from n3fit.errors import InputError
from n3fit.problem.inputs import Inputs
from n3fit.runcard import parse_runcard
from tests.data.builders import cuts, write_folder


def test_a_variant_replaces_fields():
    info = find_dataset("NMC_NC_NOTFIXED_em-f2", ("legacy_dw",))
    assert (info.name, info.ndata) == ("NMC_NC_NOTFIXED_EM-F2", 260)
    assert (info.experiment, info.process, info.process_type) == ("DEUTERON", "DIS NC", "DIS_NC")
    assert (info.seed_name, info.theory.operation) == ("NMCPD_dw_ite", "RATIO")
    assert all(path.is_file() for path in info.files)


def test_variants_apply_in_order():
    name = "ATLAS_TTBAR_8TEV_TOT_X-SEC"
    both, whole = (find_dataset(name, v) for v in (("legacy_data", "legacy_theory"), ("legacy",)))
    assert (both.theory, both.files) == (whole.theory, whole.files)
    assert both.theory != find_dataset(name).theory


@pytest.mark.parametrize(
    ("asked", "name", "variants"),
    [
        (("LHCBZ940PB",), "LHCB_Z0_7TEV_DIELECTRON_Y", ()),
        (("NMCPD",), "NMC_NC_NOTFIXED_EM-F2", ("legacy",)),
        (("NMCPD", ("hepdata",)), "NMC_NC_NOTFIXED_EM-F2", ("hepdata",)),
        (("NMC_NC_NOTFIXED_DW_EM-F2", ("legacy",)), "NMC_NC_NOTFIXED_EM-F2", ("legacy_dw",)),
        (("CMSZDIFF12", (), 10), "CMS_Z0J_8TEV_PT-Y", ("legacy_10",)),
        (("POSF2U",), "NNPDF_POS_2P24GEV_F2U", ()),
    ],
)
def test_old_names(asked, name, variants):
    info = find_dataset(*asked)
    assert (info.name, info.variants) == (name, variants)
    assert asked[0] in info.old_names


def test_the_seed_name_is_nnpdfs():
    asked = [("legacy",), ("legacy_dw",), ("hepdata",), ("hepdata", "legacy_dw")]
    names = [find_dataset("NMC_NC_NOTFIXED_EM-F2", variants).seed_name for variants in asked]
    assert names == ["NMCPD", "NMCPD_dw_ite", "NMCPD", "NMCPD"]


def test_an_unknown_dataset_suggests_the_nearest():
    with pytest.raises(UnknownDataset, match="Did you mean 'HERA_CC_318GEV_EP-SIGMARED'"):
        find_dataset("HERA_CC_381GEV_EP-SIGMARED")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (("NMC_NC_NOTFIXED_EM-F2", ("legasy",)), "no variant 'legasy'.*legacy_dw"),
        (("NMC_NC_NOTFIXED_EM-F2",), "Set `variant` to one of: legacy"),
        (("LHCB_Z0_7TEV_DIELECTRON_Y", (), 10), "Remove `sys`"),
    ],
)
def test_refusals(asked, message):
    with pytest.raises(InputError, match=message):
        find_dataset(*asked)


def test_a_users_folder(tmp_path):
    info = find_dataset("MY_LAB_F2", roots=write_folder(tmp_path))
    assert (info.seed_name, info.experiment) == ("MY_LAB_F2", "MINE")
    assert info.theory == TheorySpec((("MY_TABLE",),), "NULL", 1.0, {}, {})
    assert set((tmp_path / "MY_LAB").iterdir()) <= set(info.files)


def test_a_users_folder_comes_first(tmp_path):
    roots = write_folder(tmp_path, "LHCB_Z0_7TEV_DIELECTRON", {"observable_name": "Y"})
    assert find_dataset("LHCB_Z0_7TEV_DIELECTRON_Y", roots=roots).ndata == 3


def test_a_public_dataset_does_not_stand_in_for_one_in_a_wrong_folder(tmp_path):
    entry = {"dataset": "LHCB_Z0_7TEV_DIELECTRON_Y", "folder": tmp_path}
    card = parse_runcard({"dataset_inputs": [entry], "theoryid": 7})
    with pytest.raises(UnknownDataset, match="Fix its `folder`"):
        find_entry(card, card.dataset_inputs[0])


def test_two_folders_with_files_of_the_same_names_are_kept_apart(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for root, observable in ((first, "F2"), (second, "FL")):
        root.mkdir()
        write_folder(root, observable={"observable_name": observable})
        (root / "MY_LAB/theory_90000001/fastkernel").mkdir(parents=True)
        (root / "MY_LAB/theory_90000001/fastkernel/MY_TABLE.pineappl.lz4").touch()
    entries = [
        {"dataset": "MY_LAB_F2", "folder": first},
        {"dataset": "MY_LAB_FL", "folder": second},
    ]
    card = parse_runcard({"dataset_inputs": entries, "theoryid": 90000001})
    # The cache goes by these files, and would miss an edit of one that is not among them.
    assert set(tmp_path.glob("*/MY_LAB/**/*.*")) < set(Inputs(card).files.values())


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"ndata": "many"}, "ndata"),
        ({"theory": {"FK_tables": ["FLAT"]}}, "theory.FK_tables.0"),
        ({"theory": {"FK_tables": [["A"]], "conversion_facter": 2}}, "theory.conversion_facter"),
        ({"variants": {"new": {"data_centrl": "a"}}}, "variants.new.data_centrl"),
    ],
)
def test_bad_metadata_names_file_and_key(tmp_path, fields, key):
    with pytest.raises(InputError, match=f"metadata.yaml: observable F2: {key}"):
        find_dataset("MY_LAB_F2", roots=write_folder(tmp_path, observable=fields))


def test_neither_nnpdf_data_nor_pandas_is_imported():
    script = (
        "import sys, n3fit.data; n3fit.data.find_dataset('NMCPD');"
        "assert not {'nnpdf_data', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[2] / "docs/tutorials/own_data.md").read_text(encoding="utf-8")
    (tmp_path / "MY_LAB").mkdir()
    for name, text in re.findall(r"# resources/commondata/(\S+)\n(.*?)```", page, flags=re.DOTALL):
        (tmp_path / name).write_text(text)
    info = find_dataset("MY_LAB_F2N", roots=[tmp_path])
    assert load_dataset(info, cuts().kept(info)).central.tolist() == [0.1625, 0.0999, 0.054, 0.0248]


def test_a_dataset_that_cannot_be_fitted_as_it_is_still_counts(tmp_path, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    (tmp_path / "commondata").mkdir()
    write_folder(tmp_path / "commondata", observable={"ndata": "many"})
    assert all(map(is_dataset, ["NMCPD", "NMC_NC_NOTFIXED_EM-F2", "MY_LAB_F2"]))
    assert not is_dataset("MY_LAB_F3")
