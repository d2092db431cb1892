"""HEPData's downloads, in both formats. The tables are made up, in the forms of real ones."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from n3fit.constrain import Measurement
from n3fit.constrain.tables.bins import edges_of
from n3fit.constrain.tables.table_files import read_table
from n3fit.errors import InputError

pytestmark = pytest.mark.usefixtures("no_pages")
FORMATS = pytest.mark.parametrize("suffix", ["yaml", "csv"])
BINS = [(0, 1), (1, 2.5), (2.5, np.inf)]
SIGMA, RHO = np.array([1.0, 2, 3]), np.array([[1, 0.5, 0.1], [0.5, 1, -0.2], [0.1, -0.2, 1]])
COVARIANCE = RHO * np.outer(SIGMA, SIGMA)


def variable(values, errors=None, name="xsec", unit="pb", **qualifiers):
    """`errors` has each bin's (label, size) or (label, plus, minus)."""
    return name, unit, qualifiers, values, errors or [[]] * len(values)


def document(axes, variables):
    def error(label, *sides):
        pair = dict(zip(("plus", "minus"), sides, strict=False))
        size = {"asymerror": pair} if sides[1:] else {"symerror": sides[0]}
        return size | ({"label": label} if label else {})

    def place(each):
        return {"low": each[0], "high": each[1]} if isinstance(each, tuple) else {"value": each}

    dependent = [
        {
            "header": {"name": name, "units": unit},
            "qualifiers": [{"name": key, "value": value} for key, value in qualifiers.items()],
            "values": [
                {"value": value, "errors": [error(*each) for each in own]}
                for value, own in zip(values, errors, strict=True)
            ],
        }
        for name, unit, qualifiers, values, errors in variables
    ]
    independent = [{"header": {"name": "y"}, "values": list(map(place, axis))} for axis in axes]
    return {"independent_variables": independent, "dependent_variables": dependent}


def csv_text(axes, variables):
    text = io.StringIO()
    text.write("#: name: Table 1\n#: description: Data, in\n2, 3 or more lines.\n\n")
    text.write("#: data_file: t.yaml\n#: keyword reactions: P P --> X\n")
    for name, unit, qualifiers, values, errors in variables:
        columns = []
        for axis in axes:
            pairs = [each if isinstance(each, tuple) else (each, each) for each in axis]
            columns.append(["y", *(sum(e) / 2 if isinstance(e, tuple) else e for e in axis)])
            if any(isinstance(each, tuple) for each in axis):
                columns += zip(("y LOW", "y HIGH"), *pairs, strict=True)
        columns.append([f"{name} [{unit}]" if unit else name, *values])
        sides = [
            {label or "error": [*s, f"-{s[0]}".replace("--", "")][:2] for label, *s in own}
            for own in errors
        ]
        for label in dict.fromkeys(label for own in sides for label in own):
            pairs = [own.get(label, [0, 0]) for own in sides]
            columns += zip((f"{label} +", f"{label} -"), *pairs, strict=True)
        text.writelines(f"#: {key},,,{value}\n" for key, value in qualifiers.items())
        csv.writer(text, lineterminator="\n").writerows([*zip(*columns, strict=True), []])
    return text.getvalue()


def download(name, axes, *variables):
    is_csv = str(name).endswith("csv")
    text = csv_text(axes, variables) if is_csv else yaml.safe_dump(document(axes, variables))
    Path(name).write_text(text)
    return Path(name)


def matrix_file(name, bins, matrix, pairs=None, unit=""):
    pairs = list(pairs or np.ndindex(matrix.shape))
    axes = [[bins[pair[side]] for pair in pairs] for side in (0, 1)]
    return download(name, axes, variable([float(matrix[p]) for p in pairs], name="", unit=unit))


def three_bins(suffix, values=(10, 20, 30), bins=BINS):
    errors = [[("total", size)] for size in SIGMA.tolist()]
    return download(f"t.{suffix}", [bins], variable(values, errors))


def covariance(path, **options):
    return Measurement(path, **options).budget().covariance().dense()


def test_downloads_and_everyday_tables_give_one_chi2(parent):
    stat = [[("stat", 0.5)]] * 2
    Path("remark.csv").write_text("lo,hi,value,stat,note\n0,1,11,0.5,ok\n1,2,21,0.5,ok\n")
    Path("gap.csv").write_text("lo,hi,value,stat\n0,1,11,0.5\n1,2,21,0.5\n2,3,,\n")
    cases = [("remark.csv", 2), ("gap.csv", 3)]
    for suffix in ("csv", "yaml"):
        two = download(f"a.{suffix}", [BINS[:2]], variable([11, 21], stat, energy=7000))
        gap = download(f"b.{suffix}", [BINS], variable([11, 21, "-"], [*stat, []]))
        cases += [(two, 2), (gap, 3), (gap, 2)]
    for path, count in cases:
        np.save("p.npy", np.tile([10, 20, 1][:count], (9, 1)))
        found = Measurement(path, predictions="p.npy").likelihood(parent)
        assert 2 * found.cost(np.zeros((1, 4)))[0] == pytest.approx(8)


@FORMATS
def test_every_kind_of_error(suffix):
    errors = [
        [("stat", "10%"), ("sys,a", 0.1, -0.7), ("b", 0.1, 0.7), ("c", "", -0.2), (None, 1)],
        [("stat", "+1%", "-7%"), ("sys,a", -0.5), ("b", 0.7, 0.1), ("new", "+2%")],
    ]
    table = read_table(download(f"t.{suffix}", [["ee", "mumu"]], variable([10, -20], errors)))
    expected = {
        "stat": [1, 1], "sys,a": [0.5, -0.5], "b": [0.5, 0.5], "c": [0.02**0.5, 0],
        "error": [1, 0], "new": [0, 0.4],
    }  # fmt: skip
    assert [source.label for source in table.errors] == list(expected)
    np.testing.assert_allclose([s.shifts for s in table.errors], list(expected.values()))
    assert [s.label for s in table.errors if s.in_percent.any()] == ["stat", "new"]


@FORMATS
def test_a_label_may_say_that_its_errors_are_percentages(suffix):
    errors = [[("stat. [%]", 5)], [("stat. [%]", "10%")]]
    (source,) = read_table(download(f"t.{suffix}", [], variable([10, 20], errors))).errors
    assert (source.shifts.tolist(), source.in_percent.all()) == ([0.5, 2], True)


@pytest.mark.parametrize("bins", [BINS, [1, 2, 3]])
def test_a_block_of_a_larger_matrix_is_chosen(bins):
    path = three_bins("yaml", bins=bins)
    both = matrix_file("m.yaml", range(1, 7), np.kron([[1, 0.5], [0.5, 4]], COVARIANCE / 4))
    with pytest.raises(InputError, match=r"has 6.*`matrix_bins=`"):
        covariance(path, covariance=both)
    np.testing.assert_allclose(covariance(path, covariance=both, matrix_bins="4-6"), COVARIANCE)
    found = covariance(path, covariance=both, matrix_bins="4-6", bins="2-3")
    np.testing.assert_allclose(found, COVARIANCE[1:, 1:])


def test_the_relative_luminosity_of_two_spin_states_is_no_normalisation():
    path = download("t.yaml", [], variable([0.1], [[("sys,rel.lumi.", 1), ("Lumi:M", 1)]]))
    assert [source.is_normalisation for source in read_table(path).errors] == [False, True]


def test_a_repeated_label_is_numbered_and_names_both():
    path = download("t.yaml", [], variable([10, 20], [[("sys", 1), ("sys", 2)]] * 2))
    found = covariance(path, correlated="sys_1", uncorrelated="sys_2")
    assert (found.tolist(), covariance(path, uncorrelated="sys")[0, 0]) == ([[5, 1], [1, 5]], 5)


NUMBERS = st.floats(-1e6, 1e6).filter(lambda x: abs(x) > 1e-9)


@given(
    st.lists(st.tuples(NUMBERS | st.just("-"), NUMBERS), min_size=1, max_size=4),
    st.integers(0, 2),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_csv_is_read_after_a_spreadsheet_has_saved_it(tmp_path_factory, rows, axes, mark, end):
    values, sizes = zip(*rows, strict=True)
    bins = [(n, n + 1) for n in range(len(rows))]
    own = variable(values, [[("sys,lumi_", size)] for size in sizes], RE="A, B")
    text = csv_text([bins] * axes, [variable([1] * len(rows), name="theory"), own])
    cells = [row + [""] * (12 - len(row)) for row in csv.reader(text.splitlines())]
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=mark, lineterminator=end).writerows(cells)
    table = read_table(path, "xsec")
    np.testing.assert_array_equal(table.values, [np.nan if v == "-" else v for v in values])
    assert [list(map(tuple, axis)) for axis in table.bins.axes] == [bins] * axes
    for n in table.measured():
        assert abs(table.errors[0].shifts[n]) == abs(sizes[n])


def test_an_edited_download_is_read_rightly_or_refused():
    def read(header, row):
        Path("t.csv").write_text(f"My title\n#: name: Table 1\n{header}\n{row}\n")
        return read_table(Path("t.csv"))

    table = read("y,xsec,stat +,,stat -,Remarks", "1,11,0.5,,-0.5,good")
    assert (table.values.tolist(), table.errors[0].shifts.tolist()) == ([11], [0.5])
    for header in ("y,xsec,stat +", "stat -,xsec,y", "xsec,y LOW,y HIGH", "y,y LOW,y HIGH,xsec"):
        with pytest.raises(InputError, match="Download the table again"):
            read(header, "1,2,3")


@pytest.mark.parametrize(
    "text", ["> 500", "$\\geq 500$", "500 -", "500+", "500 - inf", "500 TO .inf", "[500, ∞)"]
)
def test_an_open_ended_bin(text):
    assert edges_of(text) == (500, np.inf)


@FORMATS
def test_a_variable_is_chosen_by_number_name_or_qualifier(suffix):
    kinds = [("W+", 7000.0), ("W-", 7000.0), ("W+", 8000.0)]
    variables = [variable([n], name=name, energy=e) for n, (name, e) in enumerate(kinds)]
    path = download(f"t.{suffix}", [BINS[:1]], *variables)
    for column, index in ((1, 0), ("2", 1), ("w-", 1), ("8000", 2), ("energy = 8000", 2)):
        assert read_table(path, column).values.tolist() == [index]
    for column, message in (
        (None, r"3 dependent variables.*\n  2: .*W- \[pb\]; energy=7000"),
        ("W+", r"2 dependent variables like 'W\+'.*\n  1: .*\n  3: "),
        (7, "no dependent variable like '7'"),
    ):
        with pytest.raises(InputError, match=f"(?s){message}"):
            read_table(path, column)


@FORMATS
def test_an_upper_limit_can_be_left_out(suffix):
    path = three_bins(suffix, (10, 20, "< 5"))
    with pytest.raises(InputError, match=r"bin 3: .*'< 5'.*`bins=`"):
        covariance(path, uncorrelated="total")
    assert covariance(path, uncorrelated="total", bins="1-2").tolist() == [[1, 0], [0, 4]]


def test_a_whole_record_gives_the_chosen_table_or_lists_its_files():
    tables = [{"name": f"Table {n}"} | document([], [variable([n])]) for n in (1, 10)]
    Path("all.yaml").write_text("---\n" + yaml.safe_dump_all([None, {"comment": "x"}, *tables]))
    assert read_table(Path("all.yaml"), "Table 1").values.tolist() == [1]
    index = [{"comment": "x"}, {"name": "Table 1", "data_file": "one.yaml"}]
    Path("submission.yaml").write_text(yaml.safe_dump_all(index))
    Path("record.tar.gz").touch()
    for name, message in (
        ("submission.yaml", r"one\.yaml \(Table 1\)"),
        ("record.tar.gz", "Unpack"),
    ):
        with pytest.raises(InputError, match=message):
            Measurement(name, predictions=None).likelihood(None)


@FORMATS
@pytest.mark.parametrize(
    ("table_bins", "bins", "pairs"),
    [
        (BINS, BINS, None),
        (BINS, BINS, [(2, 2), (2, 1), (2, 0), (1, 1), (1, 0), (0, 0)]),
        (BINS, [1.0, 2.0, 3.0], [(2, 2), (1, 2), (0, 2), (1, 1), (0, 1), (0, 0)] * 2),
        (BINS, [(0.5, 1.5), (1.5, 2.5), (2.5, 3.5)], list(np.ndindex(3, 3))[::-1]),
        (BINS, [0.5, 2.0, 4.0], None),
        (BINS, ["$0$", "$1$", "$2$"], None),
        (["ee", "em", "mm"], ["ee", "em", "mm"], list(np.ndindex(3, 3))[::-1]),
    ],
)
def test_a_matrix_follows_the_bins_that_are_used(suffix, table_bins, bins, pairs):
    for key, matrix in (("correlation", 100 * RHO), ("covariance", COVARIANCE)):
        file = {key: matrix_file(f"m.{suffix}", bins, matrix, pairs)}
        path = three_bins(suffix, bins=table_bins)
        np.testing.assert_allclose(covariance(path, **file), COVARIANCE)
        np.testing.assert_allclose(covariance(path, bins=[2, 3], **file), COVARIANCE[1:, 1:])
        path = three_bins(suffix, (10, "-", 30), table_bins)
        np.testing.assert_allclose(covariance(path, **file), COVARIANCE[::2, ::2])


@FORMATS
def test_other_forms_of_a_matrix(suffix):
    path, name, pairs = three_bins(suffix), f"m.{suffix}", list(np.ndindex(3, 3))

    def check(**options):
        np.testing.assert_allclose(covariance(path, **options), COVARIANCE)

    check(covariance=matrix_file(name, BINS, np.triu(COVARIANCE)))
    check(covariance=matrix_file(name, BINS, 1e6 * COVARIANCE, unit="fb$^2$"))
    check(covariance=download(name, [BINS], *map(variable, COVARIANCE.tolist())))
    parts = {"stat": np.diag(SIGMA**2) / 4, "sys": COVARIANCE - np.diag(SIGMA**2) / 4}
    check(covariance=[matrix_file(f"{key}.{suffix}", BINS, parts[key]) for key in parts])
    rows, columns = ([BINS[pair[side]] for pair in pairs] for side in (0, 1))
    both = [variable(parts[key].ravel().tolist(), name=key) for key in parts]
    download(name, [[(66, 116)] * 9, rows, [(66, 116)] * 9, columns], *both)
    check(covariance=name, matrix_column=["stat", "sys"])
    with pytest.raises(InputError, match="`matrix_column=`"):
        check(covariance=name)
    with pytest.raises(InputError, match=r"Bin 2 is \[1.0, 2.5\].*\[1.0, 2.0\]"):
        check(covariance=matrix_file(name, [(0, 1), (1, 2), (2, 3)], COVARIANCE))
    with pytest.raises(InputError, match="lacks some pairs"):
        check(covariance=matrix_file(name, BINS, COVARIANCE, [(n, n) for n in range(3)]))
