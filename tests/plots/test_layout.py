import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from n3fit.data import find_dataset
from n3fit.data.catalogue import all_datasets
from n3fit.errors import InputError
from n3fit.plots.labels import repaired
from n3fit.plots.layout import layout_of
from tests.data.builders import write_folder


def layout(name, *variants, against=None):
    info = find_dataset(name, variants)
    return layout_of(info, np.arange(info.ndata), against)


def test_every_published_dataset_has_a_layout_with_labels_that_can_be_drawn():
    texts, count = set(), 0
    for name, entry in all_datasets():
        if name.startswith("NNPDF"):
            continue
        info = find_dataset(name, list(entry.get("variants") or {})[:1])
        found, count = layout_of(info, np.arange(info.ndata)), count + 1
        assert sorted(np.concatenate(found.panels)) == list(range(info.ndata)), name
        assert len(found.panels) <= 60, name
        assert found.x.name != "index" or info.ndata == 1, name
        # Only in DIS may points lie at the same place, if their beams' energies differ.
        steps = np.concatenate([np.diff(found.x.bins[1, panel]) for panel in found.panels])
        assert (steps >= 0 if "x" in info.variables else steps > 0).all(), name
        assert "$" in found.observable or found.observable == "Charge asymmetry", name
        texts |= {found.title, found.observable, found.x.label, *(v.symbol for v in found.by)}
    assert count > 150
    parser = MathTextParser("path")
    for text in texts:
        assert not any(slip in text for slip in ('r"', "10^", "rac{p", "[")), text
        if "$" in text:
            parser.parse(text)


@pytest.mark.parametrize(
    ("name", "observable", "x", "panels", "first"),
    [
        ("HERA_CC_318GEV_EP-SIGMARED", r"$\sigma_{\rm red}$", "$x$", 10, "$Q^2$ = 300 GeV$^2$"),
        ("CMS_1JET_8TEV_PTY", r"$d^2\sigma/dp_Tdy$ (pb/GeV)", "$p_T$ (GeV)", 6, "0 < $|y|$ < 0.5"),
        (
            "ATLAS_WPWM_7TEV_46FB_CC-ETA", r"$d\sigma/d|\eta_\ell|$ (fb)", r"$|\eta_\ell|$", 2,
            "$W^+$",
        ),
        ("D0_Z0_1P96TEV_ZRAP", r"$1/\sigma\;d\sigma_{Z/\gamma^{*}}/dy$", "$|y|$", 1, ""),
        (
            "ATLAS_Z0_8TEV_LOWMASS_M-Y", r"$d^2\sigma/dm_{\ell\ell}d|y_{\ell\ell}|$ (fb/GeV)",
            r"$|y_{\ell\ell}|$", 7, r"46 < $m_{\ell\ell}$ < 66 GeV",
        ),
    ],
)  # fmt: skip
def test_panels_follow_the_binning(name, observable, x, panels, first):
    found = layout(name, "legacy")
    assert (found.observable, found.x.label, len(found.panels)) == (observable, x, panels)
    assert found.heading(found.panels[0]) == first


def test_the_x_axis_and_the_panels_can_be_chosen():
    found = layout("HERA_CC_318GEV_EP-SIGMARED", "legacy", against="Q2").chosen([2, 1])
    assert [found.heading(panel) for panel in found.panels] == ["$x$ = 0.013", "$x$ = 0.008"]
    for wrong in (0, 3, [], [1.5], "1", [[1], [1, 2]]):
        with pytest.raises(InputError, match="`panels=` takes numbers from 1 to 2"):
            found.chosen(wrong)
    with pytest.raises(InputError, match=r"one of index, x, Q2, y for HERA_CC.*, not 'pT'"):
        layout("HERA_CC_318GEV_EP-SIGMARED", "legacy", against="pT")


def test_a_users_dataset_with_and_without_labels(tmp_path, caplog):
    def own(folder, **keys):
        roots = write_folder(tmp_path, folder, keys)
        return layout_of(find_dataset(f"{folder}_F2", roots=roots), np.array([1, 2]))

    bare = own("BARE")
    assert (bare.title, bare.observable, bare.x.label) == ("BARE_F2", "Observable", "$x$")
    assert bare.x.bins.tolist() == [[0.2, 0.5]] * 3
    named = own(
        "NAMED", observable={"label": "$A$", "units": "pb/GeV^2"}, plotting={"plot_x": "Q2"}
    )
    assert (named.observable, named.x.name) == ("$A$ (pb/GeV$^{2}$)", "Q2")
    assert own("WRONG", plotting={"figure_by": "x"}).observable == "Observable"
    assert "WRONG/metadata.yaml: plotting.figure_by" in caplog.text


@given(st.lists(st.sampled_from([*'${}^_ x\n"', "\\", r"\frac", r"\sigma", r"\no"]), max_size=8))
def test_any_label_can_be_drawn(pieces):
    if "$" in (label := repaired("".join(pieces))):
        MathTextParser("path").parse(label)
        assert label.count("$") % 2 == 0
