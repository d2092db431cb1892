"""The list of datasets, and the papers that `cite` finds for them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import n3fit
from n3fit.cli.main import main
from n3fit.data.references import Reference, read_references
from n3fit.errors import InputError
from tests.toy import THEORY_ID

EMBEDDED = 90_000_001


def names(*patterns):
    return list(n3fit.datasets(patterns).index)


@pytest.fixture(scope="module", autouse=True)
def _toy_world(world_card):
    """All tests here see the same datasets, so the list is made once."""


def test_patterns_find_names_old_names_processes_and_papers():
    both = ["HERA_CC_318GEV_EM-SIGMARED", "HERA_CC_318GEV_EP-SIGMARED"]
    assert names("hera_cc") == names("HERA_CC*") == names(*both[::-1]) == both
    assert names("NMCPD") == ["NMC_NC_NOTFIXED_EM-F2"]
    for process_paper_or_experiment in ("DIS CC", "1506.06042", "HERACOMB"):
        assert set(both) < set(names(process_paper_or_experiment))
    assert "E143_NC_NOTFIXED_EP_G1" in names()


def test_it_says_which_theories_have_the_tables(world_card):
    found = n3fit.datasets(["TOYLHC_Z", "HERA_CC_318GEV_EP", "CMS_2JET_7TEV"])
    assert found["theories"].tolist() == ["", str(EMBEDDED), str(THEORY_ID)]
    assert found["points"].tolist() == [54, 39, 18]
    assert found["reference"].tolist() == ["arXiv:1212.6660", "arXiv:1506.06042", ""]

    card = world_card | {"dataset_inputs": [{"dataset": "TOYLHC_Z_Y"}, {"dataset": "NMCPD"}]}
    found = n3fit.datasets(["TOYLHC_?_*", "NMCPD"], runcard=card)
    assert found["in_theory"].tolist() == [False, True, True]
    assert found["in_runcard"].tolist() == [True, False, True]
    (row,) = n3fit.datasets("NMCPD", theory=EMBEDDED).itertuples()
    assert (row.in_theory, row.with_variant) == (True, "legacy")


def test_a_pattern_or_theory_that_is_not_there_gives_one_error(capsys):
    assert main(["datasets", "CMS", "atlsa"]) == 1
    out, error = capsys.readouterr()
    assert re.fullmatch(r"n3fit: 'atlsa' matches none .* Did you mean 'ATLAS'\?\n", error)
    assert "CMS" not in out
    with pytest.raises(InputError, match="fetch --theory 5"):
        n3fit.datasets(theory=5)


def test_once_it_is_cached_the_command_loads_neither_scipy_nor_pandas():
    n3fit.datasets()
    script = (
        "import sys; from n3fit.cli.main import main;"
        f"main(['datasets', 'TOYLHC_Z', '--theory', '{THEORY_ID}']);"
        "assert not {'scipy', 'pandas'} & set(sys.modules)"
    )
    folder = Path(n3fit.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
    assert output.splitlines()[-1].split() == ["TOYLHC_Z_Y", "DY_Z_Y", "18", "-", "yes", "-"]


def test_the_list_follows_changes_to_ones_own_files(tmp_path, monkeypatch, caplog):
    # Without the package's datasets, the list is made again in no time.
    monkeypatch.setattr("n3fit.data.catalogue._search_path", list)
    shutil.copytree(os.environ["N3FIT_PATH"], tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("N3FIT_PATH", str(tmp_path))
    assert n3fit.datasets("TOYLHC_Z_Y", theory=THEORY_ID)["in_theory"].item()
    (tmp_path / f"theories/theory_{THEORY_ID}/fastkernel/Z.pineappl.lz4").unlink()
    assert not n3fit.datasets("TOYLHC_Z_Y", theory=THEORY_ID)["in_theory"].item()
    metadata = tmp_path / "commondata/TOYLHC_Z/metadata.yaml"
    metadata.write_text(metadata.read_text().replace("ndata: 18", "ndata: many"))
    assert names("TOYLHC_?_*") == ["TOYLHC_W_ASY"]
    assert f"Not listed: {metadata}" in caplog.text


@pytest.mark.parametrize(
    ("keys", "paper", "records"),
    [
        ({"arXiv": {"url": "https://arxiv.org/pdf/1312.3524v2.pdf"}}, "arXiv:1312.3524", []),
        ({"arXiv": {"url": "http://arxiv.org/abs/hep-ex/9610007"}}, "arXiv:hep-ex/9610007", []),
        ({"arXiv": {"url": "https://arxiv.org/abs/"}, "hepdata": {"url": "NA"}}, "None", []),
        (
            {
                "arXiv": {"url": "https://cds.cern.ch/record/1942320", "journal": "A 1"},
                "iNSPIRE": {"url": "https://inspirehep.net/literature/276661"},
                "hepdata": {"url": "10.17182/hepdata.1.v1/t7, https://www.hepdata.net/record/2"},
            },
            "A 1, INSPIRE 276661",
            ["https://doi.org/10.17182/hepdata.1.v1", "https://www.hepdata.net/record/2"],
        ),
        ({"arXiv": ["x"], "hepdata": {"url": "https://inspirehep.net/literature/1"}}, "None", []),
    ],
)
def test_references_are_read_in_each_form_that_metadata_have(tmp_path, keys, paper, records):
    (tmp_path / "metadata.yaml").write_text(yaml.safe_dump(keys))
    found = read_references(tmp_path / "metadata.yaml")
    assert (str(found[0]), [record.url for record in found[1]]) == (paper, records)


@given(st.text("{}\\%@#$, a\n", min_size=1))
def test_no_text_ends_a_bibtex_entry_or_runs_a_command(text):
    entry, depth = Reference(arxiv="1506.06042", published=text).bibtex(), 0
    for character in entry[entry.index("{") : entry.rindex("}")]:
        depth += {"{": 1, "}": -1}.get(character, 0)
        assert depth > 0
    assert depth == 1
    assert set(re.findall(r"\\([a-z]+)", entry)) <= {"textbackslash"}
