"""Tables with polarised and unpolarised legs, against sums that are written out here."""

import numpy as np
import pytest
import yaml

import n3fit
from n3fit.flavours import COMBINATIONS, EVOLUTION_FROM_PARTONS
from n3fit.problem.named_pdfs import first_guess
from n3fit.problem.replica import make_replica
from n3fit.report import report
from n3fit.runcard import as_runcard, changed
from n3fit.xgrids import spline_in_log_x
from tests.toy import (
    THEORY_CARD,
    problem_of,
    toy_partons,
    write_dataset,
    write_fk_table,
    write_pdf_set,
)
from tests.toy_fit import write_fit

X = np.array([0.1, 0.2, 0.4])
GLUON, SINGLET = 21, 100
BASIS = [{"fl": fl, "smallx": [0, 0.5], "largex": [3, 4]} for fl in ("sng", "g", "t3", "t8")]
FITTING = {"fitbasis": "POLARIZED_EVOL", "sum_rules": "TSR", "basis": BASIS}
BOUND, PAIR = "NNPDF_POS_TOY_XGL-POLARIZED", "NNPDF_POS_PAIR_XSQ-POLARIZED"


def helicities(x, member=0):
    card = as_runcard("quickstart")
    card = card.model_copy(update={"fitting": type(card.fitting)(**FITTING)})
    guess = first_guess(card)
    return spline_in_log_x(guess.x, guess.partons)(x)


def f(name, member=0):
    return toy_partons(X, member) @ COMBINATIONS[name]


def delta(name):
    return helicities(X) @ COMBINATIONS[name]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Bin n of each table is xf at X[n], or for two hadrons that times xf at X[0]."""
    root = tmp_path_factory.mktemp("polarised")
    theory = root / "theories/theory_77"
    for stem, flavours, legs in [
        ("DG", [GLUON], True), ("DS", [SINGLET], True), ("G", [GLUON], False),
        ("S", [SINGLET], False), ("AL", [GLUON, SINGLET], [True, False]),
        ("LA", [GLUON, SINGLET], [False, True]), ("LL", [GLUON, SINGLET], True),
        ("UU", [GLUON, SINGLET], False),
    ]:  # fmt: skip
        kernel = np.diag(X)[:, None]
        kernel = kernel[..., None] * [X[0], 0, 0] if len(flavours) == 2 else kernel
        write_fk_table(
            theory / f"fastkernel/{stem}.pineappl.lz4", X, [flavours], kernel, polarized=legs
        )
    (theory / "theory.yaml").write_text(yaml.safe_dump(THEORY_CARD | {"ID": 77, "IC": 0}))
    write_pdf_set(root / "pdfs/plain", members=6)
    write_pdf_set(root / "pdfs/spin", members=1, partons=helicities)

    kinematics = {"x": X, "Q2": 100 + 0 * X, "y": 0 * X}
    measured = 0.1 + 0 * X, {"stat": ("ADD", "UNCORR", 0.1 + 0 * X)}
    for name, stems, operation in [
        ("G1_ONE", "DS", "NULL"), ("A1_RATIO", "DS S", "RATIO"), ("AL_FIRST", "AL UU", "RATIO"),
        ("AL2_SECOND", "LA UU", "RATIO"), ("ALL_BOTH", "LL UU", "RATIO"), ("F2_PLAIN", "S", "NULL"),
        (BOUND, "G DG", "SUBTRACT_ABS"), (PAIR, "G S DG DS", "SUBTRACT_ABSPAIR"),
    ]:  # fmt: skip
        tables = {"FK_tables": [[stem] for stem in stems.split()], "operation": operation}
        process, data = ("POS_POL", ()) if "POS" in name else ("TOY", measured)
        write_dataset(root / "commondata", name, process, kinematics, tables, *data)
    return root


@pytest.fixture
def card(world, monkeypatch):
    monkeypatch.setenv("N3FIT_PATH", str(world))
    names = "G1_ONE", "A1_RATIO", "AL_FIRST", "AL2_SECOND", "ALL_BOTH"
    return {
        "dataset_inputs": [{"dataset": name} for name in names],
        "theory": {"theoryid": 77},
        "datacuts": {"t0pdfset": "spin", "unpolarized_bc": "plain"},
        "positivity_bound": {"n_std": 2},
        "positivity": {"posdatasets": [{"dataset": n, "maxlambda": 1e6} for n in (BOUND, PAIR)]},
        "fitting": FITTING,
    }


def test_each_leg_takes_its_own_kind_of_pdf(card):
    found, below = n3fit.predict(card, "spin"), f("g") * f("sng")[0]
    expected = {
        "G1_ONE": delta("sng"),
        "A1_RATIO": delta("sng") / f("sng"),
        "AL_FIRST": delta("g") * f("sng")[0] / below,
        "AL2_SECOND": f("g") * delta("sng")[0] / below,
        "ALL_BOTH": delta("g") * delta("sng")[0] / below,
    }
    for name, values in expected.items():
        assert found.datasets[name].prediction == pytest.approx(values, rel=1e-4), name


@pytest.mark.parametrize("sign", [1, -1])
def test_the_bound_holds_for_both_signs_and_has_the_sets_uncertainty(card, sign):
    problem = problem_of(card)
    xf = sign * helicities(problem.x)[None] @ EVOLUTION_FROM_PARTONS.T
    for observable, names in zip(problem.positivity, (["g"], ["g", "sng"]), strict=True):
        central, *replicas = (sum(f(name, member) for name in names) for member in range(6))
        bound = central + 2 * np.std(replicas, axis=0, ddof=1)
        expected = bound - abs(sum(map(delta, names)))
        assert observable.predict(problem.x, xf)[0] == pytest.approx(expected, rel=1e-4)


def test_each_replica_draws_the_axial_charges(card):
    problem, runcard = problem_of(card), as_runcard(card)
    charges = np.array([make_replica(problem, runcard, n).charges for n in range(1, 201)])
    assert ((charges.mean(axis=0) - [1.2756, 0.585]) / [0.0013, 0.025]) == pytest.approx(
        [0, 0], abs=0.25
    )
    assert charges.std(axis=0) == pytest.approx([0.0013, 0.025], rel=0.15)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"dataset_inputs": [{"dataset": "F2_PLAIN"}]}, "does not have the polarised FK tables"),
        (
            {"dataset_inputs": [{"dataset": "NMCPD"}]},
            "is unpolarised, and the basis POLARIZED_EVOL",
        ),
        ({"datacuts": {"t0pdfset": "plain", "unpolarized_bc": "plain"}}, "`t0pdfset` needs polar"),
        ({"datacuts": {"t0pdfset": "spin", "unpolarized_bc": "spin"}}, "_bc` needs unpolarised"),
        (
            {"datacuts": {"t0pdfset": "spin", "unpolarized_bc": "spin"}}
            | {"dataset_inputs": [{"dataset": "G1_ONE"}]},
            "_bc` needs unpolarised",
        ),
        ({"datacuts": {"t0pdfset": "spin"}}, "Add `unpolarized_bc: SET`"),
        ({"positivity_bound": {"unpolarized_bc": "other"}}, "is both plain and other"),
        ({"fitting": FITTING | {"sum_rules": True}}, "do not obey ALL"),
        ({"fitting": None}, "Is unpolarised, but `TSR`"),
        ({"fiatlux": {"luxset": "plain"}}, "A polarised fit has no photon"),
    ],
)
def test_mixing_the_two_kinds_is_refused(card, changes, message):
    with pytest.raises(n3fit.InputError, match=message):
        problem_of(card | changes)


@pytest.mark.parametrize("kind", ["set", "fit"])
def test_the_kind_of_a_pdf_is_told_even_if_it_starts_above_the_theory(card, tmp_path, kind):
    """The runcard `polarised` starts at 1 GeV, the set at 1.3 GeV, and the fit at 1.65 GeV."""
    name = "plain" if kind == "set" else str(write_fit(tmp_path / "fit"))
    as_t0 = changed(as_runcard("polarised"), {"t0pdfset": name}, "card")
    for refused in (
        lambda: n3fit.predict("polarised", name),
        lambda: n3fit.open_pdf(name).chi2("polarised"),
        lambda: problem_of(as_t0.model_dump(mode="json", exclude_unset=True)),
        lambda: report(name, runcard="polarised", output=tmp_path / "report"),
    ):
        with pytest.raises(n3fit.InputError, match=r"^.*needs polarised PDFs, but the sign"):
            refused()
    as_bound = changed(as_runcard("polarised"), {"datacuts.unpolarized_bc": name}, "card")
    assert n3fit.check(as_bound).faults[0].endswith("that reaches there.")


def test_predictions_refuse_the_other_kind_of_pdf(card, world, caplog):
    tables = world / "theories/theory_77/fastkernel"
    spin, plain = n3fit.open_pdf("spin"), n3fit.open_pdf("plain")
    assert spin.predict(tables / "DG.pineappl.lz4").central == pytest.approx(delta("g"), rel=1e-4)
    for refused in (
        lambda: n3fit.predict(card, "plain"),
        lambda: plain.chi2(card),
        lambda: plain.predict(tables / "DG.pineappl.lz4"),
        lambda: spin.predict(tables / "G.pineappl.lz4"),
        lambda: spin.chi2("quickstart"),
        lambda: n3fit.predict("quickstart", "n3fit_polarised_t0"),  # It ends below that Q0.
    ):
        with pytest.raises(n3fit.InputError, match="the sign of the down quark shows"):
            refused()
    caplog.set_level("INFO", "n3fit")
    caplog.clear()
    for refused in (
        lambda: spin.report(plain, output=world / "report"),
        lambda: n3fit.plot([spin, plain], "g"),
        lambda: n3fit.plot_luminosity([spin, plain]),
    ):
        with pytest.raises(n3fit.InputError, match="Only one of spin and plain is polarised"):
            refused()
    assert not caplog.messages
    ax = n3fit.plot_luminosity(spin, sqrts=200, xlim=(10, 90), yscale="linear")
    assert ax.get_ylabel().startswith("Polarised $gg$ luminosity")
    unpolarised = {key: card[key] for key in ("dataset_inputs", "theory")}
    with pytest.raises(n3fit.InputError, match="G1_ONE needs polarised PDFs"):
        n3fit.predict(unpolarised, "plain")
