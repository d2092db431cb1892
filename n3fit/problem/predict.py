"""Predictions and χ² of any PDF for the datasets of a runcard, with the exact tables."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import Dataset, covariance
from n3fit.pdf import PDF, find_member
from n3fit.problem.inputs import Inputs, pdf_predictions
from n3fit.problem.survey import Survey
from n3fit.runcard import Runcard


@dataclass(frozen=True)
class Prediction:
    """The prediction for the points that pass the cuts."""

    kept: Ints
    prediction: Floats


@dataclass(frozen=True)
class Comparison(Prediction):
    """A prediction beside its data. χ² is not divided by N, and uses this dataset's covariance."""

    data: Floats
    sigma_exp: Floats
    chi2_exp: float
    chi2_t0: float


@dataclass(frozen=True)
class Total:
    """The undivided χ² of all points, with the correlations between datasets."""

    points: int
    chi2_exp: float
    chi2_t0: float


@dataclass(frozen=True)
class Predictions:
    """What `predict` returns. Datasets and constraints go by their names in the runcard."""

    pdf: str
    member: int
    datasets: dict[str, Comparison]
    constraints: dict[str, Prediction]
    total: Total
    notes: tuple[str, ...] = ()
    #: Whether the χ² and `sigma_exp` include the weights of the datasets.
    weighted: bool = False

    def as_json(self) -> dict[str, Any]:
        """Return all but the notes as plain dicts, lists and numbers; `weighted` only if true."""
        return asdict(
            self,
            dict_factory=lambda fields: {
                key: value.tolist() if isinstance(value, np.ndarray) else value
                for key, value in fields
                if key != "notes" and (key != "weighted" or value)
            },
        )


def predict(
    card: Runcard, pdf: str | Path | PDF, member: int = 0, *, weighted: bool = False
) -> Predictions:
    """Compare a PDF with the card's data.

    `pdf` is an LHAPDF set's name or path, or else one PDF with a method `xfxQ(pid, x, q)`, such
    as `lhapdf.mkPDF` returns. `member` applies only to a set. The weights of the card's datasets
    are left out, unless `weighted` is set.
    """
    if isinstance(pdf, str | Path):
        chosen: PDF = find_member(pdf, member)
        name = Path(pdf).name
        stand_in: PDF | None = None if card.datacuts.t0pdfset else find_member(pdf)
        stand_in_name = f"member 0 of {name}"
    else:
        chosen = stand_in = pdf
        name, stand_in_name = type(pdf).__name__, "the given PDF"
        if hasattr(pdf, "set") and hasattr(pdf, "memberID"):  # LHAPDF's objects know their names
            name, member = pdf.set().name, pdf.memberID
    note = f"The card has no `datacuts.t0pdfset`, so {stand_in_name} is used for t0."

    notes = [] if card.datacuts.t0pdfset else [note]
    if card.closure or card.has_theory_covariance:
        notes.append("These are the real data, with their experimental uncertainties alone.")
        card = card.model_copy(update={"closuretest": None, "theorycovmatconfig": None})
    if card.has_weights and not weighted:
        notes.append("These χ² leave out the card's weights. --weighted includes them.")
    inputs = Inputs.from_survey(Survey(card, t0=stand_in))
    count = len(inputs.datasets)
    kept = [inputs.kept(entry) for entry in inputs.entries]
    observables = list(map(inputs.observable, inputs.entries, kept))
    predictions = pdf_predictions(chosen, observables, inputs.theory.q0)
    t0 = inputs.t0_predictions(kept[:count], observables[:count])
    del observables  # the tables and the uncertainties need not fill the memory together
    datasets = list(map(inputs.dataset, inputs.datasets, kept))
    if not weighted:
        datasets = [replace(dataset, weight=1.0) for dataset in datasets]

    comparisons = map(_compare, datasets, predictions, t0)
    constraints = map(Prediction, kept[count:], predictions[count:])
    constraint_sets = card.positivity.posdatasets + card.integrability.integdatasets
    residuals = np.concatenate([d.central - p for d, p in zip(datasets, predictions, strict=False)])
    return Predictions(
        pdf=name,
        member=member,
        datasets=dict(zip((d.dataset for d in card.dataset_inputs), comparisons, strict=True)),
        constraints=dict(zip((c.dataset for c in constraint_sets), constraints, strict=True)),
        total=Total(
            points=len(residuals),
            chi2_exp=float(covariance(datasets).chi2(residuals)),
            chi2_t0=float(covariance(datasets, np.concatenate(t0)).chi2(residuals)),
        ),
        notes=tuple(notes),
        weighted=weighted and card.has_weights,
    )


def _compare(dataset: Dataset, prediction: Floats, t0: Floats) -> Comparison:
    residuals, experimental = dataset.central - prediction, covariance([dataset])
    return Comparison(
        kept=dataset.kept,
        prediction=prediction,
        data=dataset.central,
        sigma_exp=np.sqrt(experimental.diagonal()),
        chi2_exp=float(experimental.chi2(residuals)),
        chi2_t0=float(covariance([dataset], t0).chi2(residuals)),
    )
