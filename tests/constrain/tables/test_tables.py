from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from n3fit.constrain import Measurement
from n3fit.constrain.parent_set import ParentSet
from n3fit.constrain.tables.table_files import read_matrix, read_table
from n3fit.errors import InputError

pytestmark = pytest.mark.usefixtures("no_pages")
CLEAN = "eta_low,eta_high,value,stat,lumi\n0,1,10.5,0.5,0.21\n1,2.5,20,0.75,0.4\n"
MATRIX = [[0.25 + 0.0441, 0.084], [0.084, 0.5625 + 0.16]]


def saved(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def matrix_of(path, covariance=None, **options):
    return Measurement(path, covariance=covariance, **options).budget().covariance().dense()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").upper(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ",,"),
        CLEAN.replace("eta_low,eta_high", "ymin (GeV),ymax (GeV)") + "\xa0\n",
        "W+ data, 7 TeV\n\n" + CLEAN.replace("\n1,", "\n,,,,\n1,") + ",,,,\n",
        "Data;;;;\n# a note\n" + CLEAN.replace(",", " ; "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("value", '"Value [pb]"'),
        CLEAN.replace("0.21", "2%").replace("0.4", "2%"),
        CLEAN.replace("lumi", "lumi [%]").replace("0.21", "2").replace("0.4", "2"),
        "lo,hi,value,stat,lumi,note\n0,1,10.5,0.5,0.21,2 runs; checked\n1,2.5,20,0.75,0.4,data\n",
        "lo,hi,who,value,by,stat,lumi\n0,1,A,10.5,,0.5,0.21\n1,2.5,B,20,B,±0.75,0.4\n",
        CLEAN.replace(",", ";") + "Source: ATLAS, 2012\n",
        "ymin,ymax,value,stat,lumi\n,,[pb],pb,%\n0,1,10.5,0.5,2\n1,2.5,20,0.75,2\n",
        "lumi,value,eta_high,stat,eta_low\n0.21,10.5,1,0.5,0\n0.4,20,2.5,0.75,1\n",
        "value,stat,lumi,pt min,pt max\n10.5,0.5,0.21,0,1\n20,0.75,0.4,1,2.5\n",
        "note,lumi,stat,value,hi,lo\nok,0.21,0.5,10.5,1,0\nok,0.4,0.75,20,2.5,1\n",
        "stat,value,lumi,pT\n0.5,10.5,2%,0-1\n0.75,20,2%,1 - 2.5\n",
        "lo,hi,value,stat_up,stat_down,lumi\n0,1,10.5,0.7,0.1,2%\n1,2.5,20,0.75,0.75,2%\n",
        "lo,hi,value,stat,lumi -,lumi +\n0,1,10.5,0.5,-2%,2%\n1,2.5,20,0.75,-0.4,0.4\n",
        "lo,hi,value,stat,lumi\n# GeV,GeV,pb,pb,%\n0,1,10.5,0.5,2\n1,2.5,20,0.75,2\n",
        ",,pb,pb,%\nlo,hi,value,stat,lumi\n0,1,10.5,0.5,2\n1,2.5,20,0.75,2\n",
        "lo,hi,value,lumi +,lumi -,stat\n0,1,10.5,2%,-2%,0.5\n1,2.5,20,2%,-2%,0.75\n",
        "lo,hi,stat,value,lumi +,lumi -\n0,1,0.5,10.5,2%,-2%\n1,2.5,0.75,20,2%,-2%\n",
        "lo,hi,value,stat,lumi,status\n0,1,10.5,0.5,2%,ok\n1,2.5,20,0.75,2%,ok\n",
        "# The luminosity is known to 2 %\n" + CLEAN,
        CLEAN.replace("stat,lumi", "(Stat.),(Lumi.)").replace("value", "value [pb]"),
        "#: name: Table 1\n#: RE,,,P P --> X\n" + CLEAN,
    ],
)
def test_a_table_as_people_save_it(text):
    table = read_table(saved(text))
    assert (table.values.tolist(), table.bins.axes[0].tolist()) == ([10.5, 20], [[0, 1], [1, 2.5]])
    np.testing.assert_allclose(matrix_of(table.path), MATRIX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.replace("value", "sigma"), "column named `value`"),
        (CLEAN.replace("lumi", "syst"), "whether the uncertainty 'syst' is correlated"),
        (CLEAN.replace("lumi", "non-correlated"), "not clear"),
        (CLEAN.replace("lumi", "stat+sys"), "'stat.sys' is smaller than stat"),
        (CLEAN.replace("lumi", "stat -"), "asymmetric"),
        (CLEAN.replace("lumi", "stat_lo"), "asymmetric"),
        (CLEAN.replace("stat", "stat_rel"), "unit of the values"),
        (CLEAN.replace("stat", "stat [fb]").replace("value", "value [pb]"), "unit of the values"),
        (CLEAN.replace("eta_low", "sys"), "'eta_high' looks like an edge"),
        ("value,stat\n10,n/a\n20,n/a", "line 2.*'n/a'"),
        ("value,stat\npb,fb\n10,1\n20,2", "unit of the values"),
        ("value,stat\n10,1\n20,0", "bin 2 has no uncertainty"),
        ('value,stat\n"1,234",35', "could mark thousands"),
        (CLEAN.replace("0.75", "n/a"), "line 3 has a value, but 'n/a' under 'stat'"),
        (CLEAN.replace("0.4", ""), "line 3 has a value, but nothing under 'lumi'"),
        (CLEAN.replace("20", "inf"), "line 3"),
        (CLEAN.replace("lumi", "jes").replace("0.21", "<0.1"), "line 2, uncertainty 'jes'"),
        (CLEAN.replace("lumi", "lumi (fraction)"), "unit of the values"),
        (CLEAN.replace("stat", "stat [1e-3]"), "unit of the values"),
        (CLEAN.replace("stat", "stat_fb").replace("value", "value [pb]"), "unit of the values"),
        ("# Errors in %\n" + CLEAN, "line 1 speaks of per cent"),
        ("lo,hi,xsec,stat,sys +,sys -\n0,1,11,0.5,1,-1", "call the column of values `value`"),
        (CLEAN.replace("\n0,", "\n#N/A,"), "line 2.*#N/A"),
        (CLEAN.replace(".", ","), "more cells than the header"),
        (CLEAN.replace(",", ";").replace("20", "1,020"), "could mark thousands"),
        ("value\n1\n2\n", "no uncertainties"),
        ("value,lumi\n1,0.1\n2,0.2\n", "not positive definite"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        matrix_of(saved(text))


@pytest.mark.parametrize(
    ("header", "first", "second", "label"),
    [
        ("value,stat,pt", "10,1,2", "20,1,2", "pt"),
        ("lo,hi,value,stat,eta", "0,1,10,1,2", "1,2,20,1,2", "eta"),
        ("value,stat,x", "10,1,20%", "20,1,10%", "x"),
        ("lo,hi,jes,value,stat", "0,1,20%,10,1", "1,2,10%,20,1", "jes"),
        ("beam,hi,lo,stat,value", "2,1,0,1,10", "2,2,1,1,20", "beam"),
        ("exp_err,hi,lo,stat,value", "2,1,0,1,10", "2,2,1,1,20", "exp_err"),
        ("value,stat,jes_low,jes_high", "10,1,0.4,2.8", "20,1,2,2", "jes"),
        ("x,value,stat,lo,hi", "0.1,10,1,0.4,2.8", "0.2,20,1,2,2", "lo/hi"),
        ("value,stat,±", "10,1,2", "20,1,2", "±"),
        ("lo,hi,value,stat,bin_migration", "0,1,10,1,2", "1,2,20,1,2", "bin_migration"),
    ],
)
def test_a_column_that_may_be_an_uncertainty_never_vanishes(header, first, second, label):
    path = saved(f"{header}\n{first}\n{second}\n")
    with pytest.raises(
        InputError, match=f"uncertainty '{label}' is correlated.*`bin`, or .*`note`"
    ):
        matrix_of(path)
    np.testing.assert_allclose(matrix_of(path, correlated=label), [[5, 4], [4, 5]])


@pytest.mark.parametrize(
    ("bins", "first", "second"),
    [("m_tot_low,m_tot_high", "0,1", "1,2"), ("pT_system", "5", "9"), ("centrality [%]", "5", "9")],
)
def test_bins_and_uncertainties_may_have_each_others_words(bins, first, second):
    errors = "bin-to-bin uncor,corr_JES_centre,corr_low_pt,corr_high_pt"
    path = saved(f"{bins},value,{errors}\n{first},10,1,2,3,4\n{second},20,1,2,3,4\n")
    found = matrix_of(path, uncorrelated="bin-to-bin uncor", correlated="corr_*")
    np.testing.assert_allclose(found, np.eye(2) + 2**2 + 3**2 + 4**2)


def test_every_column_that_is_no_uncertainty_is_named():
    text = (
        "value,stat,x,Q2,bin pt,who,note 2\nn/a,n/a,0.1,9,5,A,1\n1,1,0.2,9,6,B,2\nnan,,0.3,9,7,,3"
    )
    assert Measurement(saved(text)).table_data().choices[:3] == [
        "bins described by 'x', 'Q2', 'bin pt'",
        "ignoring 'who', 'note 2'",
        "without the missing bins 1,3",
    ]


def test_small_numbers_are_no_row_of_units():
    assert read_table(saved("value,stat\n1e-3,1e-4\n2e-3,1e-4")).values.tolist() == [1e-3, 2e-3]


def test_utf_16_is_named():
    with pytest.raises(InputError, match="UTF-8"):
        read_table(saved(CLEAN, encoding="utf-16"))


@given(
    arrays(float, (3, 3), elements=st.floats(-1e9, 1e9)),
    st.sampled_from(",;\t "),
    st.sampled_from(["", "A title\n", "Covariance 2012\n\n"]),
    st.booleans(),
)
def test_a_matrix_is_read_back(tmp_path_factory, values, separator, title, labelled):
    rows = [[f"b{n}"] * labelled + list(map(repr, row)) for n, row in enumerate(values.tolist())]
    rows = [["bin", "b0", "b1", "b2"]] * labelled + rows
    path = tmp_path_factory.getbasetemp() / "matrix.csv"
    saved(title + "\n".join(map(separator.join, rows)), path)
    np.testing.assert_array_equal(read_matrix(path), values)


@pytest.mark.parametrize(
    "text", [",0,1\n0,4,1\n1,1,9\n", "member,a,b\n0,4,1\n1,1,9", "bin,1,2\n1,4,1\n2,1,9"]
)
def test_numbered_rows_are_no_data(text):
    assert read_matrix(saved(text)).tolist() == [[4, 1], [1, 9]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n2,1.5", "not positive definite: its least eigenvalue is -0.76"),
        ("2,1\n0,2", "not symmetric"),
        (",0.5\n0.5,2", "line 1.*an empty cell"),
        ("n/a,0.5\n0.5,2", "line 1.*'n/a'"),
        ("2,0,0\n0,2,0\n0,0,2", "has 3. Give the matrix of these bins"),
        ("2,0,0\n0,2,0", "2 rows and 3 columns"),
        ("3e5,0\n0,7e5", "square of the values' unit"),
        ("0.25,0\n0,0.3", "only a part"),
        ("2,0,1\n0,2", "line 1 has 3 cells"),
    ],
)
def test_a_faulty_covariance_is_refused(text, message):
    with pytest.raises(InputError, match=rf"matrix\.csv.*{message}"):
        matrix_of(saved(CLEAN), saved(text, "matrix.csv"))


def test_hepdata_with_its_errors_or_a_triangle_of_correlations():
    bins = [{"low": 0, "high": 1}, {"low": 1, "high": 2.5}]
    both = {"label": "sys,model", "asymerror": {"plus": -0.1, "minus": 0.7}}
    values = [
        {"value": 10, "errors": [{"label": "stat", "symerror": "3%"}, both]},
        {
            "value": 20,
            "errors": [{"label": "stat", "symerror": 1.2}, {"label": "sys,model", "symerror": 0.5}],
        },
    ]

    def write(name, axes, entries):
        axes = [{"header": {"name": "eta"}, "values": each} for each in axes]
        content = {"independent_variables": axes, "dependent_variables": [{"values": entries}]}
        return saved(yaml.safe_dump(content), name)

    table = write("table.yaml", [bins], values)
    expected = [[0.34, -0.25], [-0.25, 1.69]]
    np.testing.assert_allclose(matrix_of(table, correlated=["sys*"]), expected)
    pairs = [[bins[0], bins[1], bins[1]], [bins[0], bins[0], bins[1]]]
    triangle = write("corr.yaml", pairs, [{"value": v} for v in (100, 50, 100)])
    link = 0.5 * 1.3 * 0.34**0.5
    found = matrix_of(table, correlation=triangle, included="*")
    np.testing.assert_allclose(found, [[0.34, link], [link, 1.69]])
    with pytest.raises(InputError, match="`correlation=`"):
        matrix_of(table, triangle)


def test_a_total_is_not_added_to_its_parts():
    table = saved("value,stat,sys,total\n10,3,4,5\n20,3,4,5")
    expected = [[25, 12.5], [12.5, 25]]
    np.testing.assert_allclose(
        matrix_of(table, correlation=saved("1,0.5\n0.5,1", "m.csv")), expected
    )
    np.testing.assert_allclose(matrix_of(table, saved("25,12.5\n12.5,25", "m.csv")), expected)
    with pytest.raises(InputError, match="count twice"):
        matrix_of(table, correlated=["sys", "total"])


def test_predictions_for_other_bins_or_members_are_refused(ninety, shared):
    def read(text=CLEAN, **files):
        return Measurement(saved(text), **files).likelihood(ParentSet(ninety[0]))

    for shape, message in (((9, 3), "2 bins, but .* has 3"), ((8, 2), "8 rows, but .* 9 members")):
        np.save("members.npy", np.ones(shape))
        with pytest.raises(InputError, match=message):
            read(predictions="members.npy")
    text = "low,high,value,stat\n" + "".join(
        f"{0.21 * n},{0.21 * (n + 1)},500,5\n" for n in range(11)
    )
    with pytest.raises(InputError, match=r"Bin 6 is \[1.05, 1.26\].*\[1.05, 1.37\]"):
        read(text, grid=[shared / "grids" / "ATLAS_WP_7TEV.pineappl.lz4"])


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("stat (correlated)", True),
        ("norm (uncorrelated)", False),
        ("JES [Corr.]", True),
        ("lumi (partly correlated)", None),
        ("stat [pb]", False),
        ("lumi (%)", True),
        ("sysLumi", True),
        ("Int. luminosity", True),
        ("lumi uncorrelated", None),
        ("UnCorr", False),
        ("AbsoluteStat", None),
        ("pile-up", None),
        ("pile_up", None),
    ],
)
def test_brackets_overrule_the_name_of_an_uncertainty(tmp_path, label, expected):
    (tmp_path / "table.csv").write_text(f"value,{label}\n10,1\n20,2\n")
    assert read_table(tmp_path / "table.csv").errors[0].is_correlated is expected


def test_one_name_serves_for_a_list():
    found = Measurement("t.csv", grid=Path("w.pineappl.lz4"), datasets="SLAC*", correlated="sys")
    assert (found.grid, found.datasets) == ([Path("w.pineappl.lz4")], ["SLAC*"])
    assert found.correlated == ["sys"]
