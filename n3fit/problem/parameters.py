"""The `Response` to a runcard's theory parameters, power corrections and SMEFT coefficients."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from n3fit.arrays import Floats, Mask
from n3fit.data import Covariance, Dataset, load_dataset, named_stream, replica_seed
from n3fit.data.catalogue import current_name
from n3fit.errors import InputError, listed, naming, suggestion
from n3fit.problem.inputs import DatasetFiles, Inputs
from n3fit.problem.observables import observables_in_theory
from n3fit.runcard import GaussianPrior, PowerCorrections, Runcard, TheoryParameter, dataset_roots
from n3fit.theory import (
    Observable,
    Parameter,
    Response,
    Term,
    card_value,
    polynomial_through,
    rows_of_points,
)
from n3fit.theory.power_corrections import node_priors, power_factors

log = logging.getLogger(__name__)

#: A parameter's unit is this many times its error at a fixed PDF, or else its prior's width.
ERRORS_PER_UNIT = 100
#: Parameters count as unconstrained if their information, scaled to a unit diagonal, has an
#: eigenvalue below this.
DEGENERATE = 1e-9


def load_response(inputs: Inputs, observables: tuple[Observable, ...]) -> Response:
    """Return the response of the datasets, whose tables in the fit's own theory are given."""
    card, terms = inputs.card, _Terms(inputs, observables)
    for entry in card.theory_parameters:
        if entry.is_interpolated:
            terms.add_interpolated(entry)
        else:
            terms.add_given(entry)
    if card.power_corrections:
        terms.add_power_corrections(card.power_corrections)
    for coefficient in card.simu_parameters:
        terms.add_parameter(coefficient.name, coefficient.prior)
        orders = [entry.simu_fac for entry in card.dataset_inputs]
        terms.add_term(smeft_factors(inputs, orders, coefficient.operators))
    return terms.response()


def power_response(
    inputs: Inputs, observables: tuple[Observable, ...], config: PowerCorrections
) -> Response:
    """Return the response to some power corrections alone, as a theory covariance needs it."""
    terms = _Terms(inputs, observables)
    terms.add_power_corrections(config)
    return terms.response()


def smeft_factors(
    inputs: Inputs, orders: Sequence[str | None], operators: Mapping[str, float]
) -> Floats:
    """Return K (N,) of a sum of operators. A dataset without an order has none."""
    parts = []
    for files, order in zip(inputs.datasets, orders, strict=True):
        kept = inputs.kept(files.info)
        parts.append(files.simu.factors(order, operators)[kept] if order else np.zeros(len(kept)))
    return np.concatenate(parts)


def check_operators(inputs: Inputs) -> None:
    """Refuse a SMEFT coefficient whose operators are in no file, and warn if only some are."""
    card = inputs.card
    injected = card.closure.contamination_parameters if card.closure else ()
    for block, key, coefficients in (
        ("simu_parameters", "simu_fac", card.simu_parameters),
        ("closuretest.contamination_parameters", "contamination", injected),
    ):
        orders = [getattr(entry, key) for entry in card.dataset_inputs] if coefficients else []
        used = [pair for pair in zip(inputs.datasets, orders, strict=False) if pair[1]]
        known = sorted({name for files, order in used for name in files.simu.operators(order)})
        for each in coefficients if used else ():
            if absent := [name for name in each.operators if name not in known]:
                message = (
                    f"{block}: {each.name}: the operator {listed(absent)} is not in "
                    f"{used[0][0].simu_file}, nor in the file of any other dataset with `{key}`."
                    f"{suggestion(absent[0], known)}"
                )
                if len(absent) == len(each.operators):
                    raise InputError(f"{message} Use one of {listed(known)}, or delete it.")
                log.warning("%s That part of the `linear_combination` has no effect.", message)


def true_values(response: Response, card: Runcard) -> Floats:
    """Return the parameters (K,) with which a closure test makes its data."""
    closure = card.closure
    assert closure is not None
    for name in closure.true_parameters.keys() - set(response.names):
        raise InputError(
            f"closuretest.true_parameters: the runcard has no parameter {name}."
            f"{suggestion(name, response.names)} For new physics that is not fitted, use "
            "`contamination_parameters`."
        )
    others = _contaminated_values(card)
    if closure.faketheoryid:
        keys = (entry.name for entry in card.theory_parameters if entry.is_interpolated)
        others |= {key: card_value(closure.faketheoryid, key) for key in keys}
    for name in closure.true_parameters.keys() & others.keys():
        raise InputError(
            f"closuretest.true_parameters: `faketheoryid` or `contamination_parameters` gives "
            f"{name} too. Keep only one."
        )
    known = closure.true_parameters | others
    return np.array([known.get(each.name, each.reference) for each in response.parameters])


def _contaminated_values(card: Runcard) -> dict[str, float]:
    """Return the coefficients that make up the contamination, which may be in another basis."""
    assert card.closure is not None
    injected, fitted = card.closure.contamination_parameters, card.simu_parameters
    affected = [f for f in fitted if any(f.operators.keys() & e.operators for e in injected)]
    names = sorted({name for each in (*injected, *affected) for name in each.operators})
    found = {each.name: each.value for each in injected}
    if affected:
        basis = np.array([[each.operators.get(name, 0.0) for each in affected] for name in names])
        signal = [sum(e.value * e.operators.get(name, 0.0) for e in injected) for name in names]
        values = np.linalg.lstsq(basis, signal)[0].tolist()
        found |= {each.name: value for each, value in zip(affected, values, strict=True)}
    return found


def with_units(response: Response, x: Floats, t0: Floats, covariance: Covariance) -> Response:
    """Add how well the data know the parameters at the PDF `t0`, and the units that follow."""
    if not response.parameters:
        return response
    slopes, widths = covariance.whiten(response.slopes(x, t0)), response.column("width")
    information = slopes @ slopes.T
    scaled, scales = _unit_diagonal(information + np.diag(widths**-2))
    errors = np.sqrt(np.linalg.inv(scaled + DEGENERATE * np.eye(len(scaled))).diagonal()) / scales
    units = np.minimum(widths, ERRORS_PER_UNIT * errors).tolist()
    parameters = tuple(replace(p, unit=u) for p, u in zip(response.parameters, units, strict=True))
    return replace(response, parameters=parameters, information=information)


def starting_values(response: Response, card: Runcard) -> tuple[Floats, Mask]:
    """Return each prior's centre, or the value that is held, and which parameters are fitted."""
    held = {entry.name: entry.value for entry in card.theory_parameters if entry.value is not None}
    centres = [held.get(parameter.name, parameter.centre) for parameter in response.parameters]
    return np.array(centres), np.array([name not in held for name in response.names], bool)


def draw_centres(response: Response, card: Runcard, number: int) -> tuple[Floats, Mask]:
    """Return `starting_values` for one replica, in which the priors fluctuate as the data do."""
    centres, is_free = starting_values(response, card)
    for index, parameter in enumerate(response.parameters):
        if card.genrep and is_free[index] and np.isfinite(parameter.width):
            stream = named_stream(replica_seed(card.mcseed, number), f"prior of {parameter.name}")
            centres[index] += parameter.width * stream.normal()
    return centres, is_free


def require_constrained(response: Response, card: Runcard) -> None:
    """Refuse to fit a parameter on which no data depend, or several that they cannot tell apart."""
    _, is_free = starting_values(response, card)
    names, information = np.array(response.names), response.information
    # A node of a power correction may lie beyond the data. It then keeps its prior.
    # So does a factor or a shift with a prior, if a study has left its datasets out.
    datasets, named = (
        {e.dataset for e in card.dataset_inputs},
        [e.name for e in card.simu_parameters],
    )
    for entry in card.theory_parameters:
        if not entry.prior or entry.is_interpolated or datasets & {*entry.factors, *entry.shifts}:
            named.append(entry.name)
    is_named = np.isin(names, named)
    if idle := names[is_free & is_named & (information.diagonal() == 0)].tolist():
        raise InputError(
            f"{_key_of(idle[0], card)}: No data of this runcard depend on {listed(idle)}. Delete "
            "the parameter, or check its datasets, operators and theories, and each `simu_fac`."
        )
    if is_free.any():
        total = information + np.diag(response.column("width") ** -2)
        values, vectors = np.linalg.eigh(_unit_diagonal(total[np.ix_(is_free, is_free)])[0])
        if values[0] < DEGENERATE:
            alike = names[is_free][abs(vectors[:, 0]) > 1e-3].tolist()
            raise InputError(
                f"{_key_of(alike[0], card)}: The data cannot tell {listed(alike)} apart, since a "
                "combination of them changes no prediction. Delete one, or give it a `prior`."
            )


def _key_of(name: str, card: Runcard) -> str:
    is_smeft = any(each.name == name for each in card.simu_parameters)
    return "simu_parameters" if is_smeft else "theory_parameters"


def _unit_diagonal(matrix: Floats) -> tuple[Floats, Floats]:
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    return matrix / np.outer(scales, scales), scales


def _by_point(inputs: Inputs, given: Mapping[str, Sequence[float]]) -> Floats:
    """Turn the numbers of some datasets into one for each point (N,). Other datasets get 0."""
    # A dataset that the runcard lacks is no error, since studies leave datasets out.
    known = {current_name(name, dataset_roots(inputs.card)): v for name, v in given.items()}
    parts = []
    for info in (files.info for files in inputs.datasets):
        values = known.get(info.name, [0.0])
        if len(values) not in (1, info.ndata):
            raise InputError(
                f"{info.name} has {len(values)} numbers. Give one, or one for each of its "
                f"{info.ndata} points before cuts."
            )
        parts.append(np.resize(values, info.ndata)[inputs.kept(info)])
    return np.concatenate(parts)


def fitted_dataset(inputs: Inputs, files: DatasetFiles) -> Dataset:
    """Load a dataset after its cuts, with any `theory_cov` of its SMEFT factors as errors."""
    dataset = load_dataset(files.info, inputs.kept(files.info), files.weight)
    if not (files.simu_file and inputs.card.use_th_covmat):
        return dataset
    shifts = files.simu.theory_errors
    count = shifts.shape[1]
    return replace(
        dataset,
        errors=np.hstack([dataset.errors, shifts[dataset.kept]]),
        sources=dataset.sources + tuple(f"theory_cov_{n + 1}" for n in range(count)),
        types=dataset.types + ("CORR",) * count,
        multiplicative=np.pad(dataset.multiplicative, (0, count)),
    )


class _Terms:
    """Collects the parameters one after another. A term belongs to the last that was added."""

    def __init__(self, inputs: Inputs, observables: tuple[Observable, ...]) -> None:
        self._inputs, self._theories = inputs, [observables]
        self._above, self._below = rows_of_points(observables)
        self._count = sum(
            side[0].bins
            for each in observables
            for side in (each.numerator, each.denominator)
            if side
        )
        self._parameters: list[Parameter] = []
        self._terms: list[Term] = []

    def response(self) -> Response:
        if not self._parameters:
            return Response()
        count = len(self._theories)
        terms = (
            replace(t, mixing=np.pad(t.mixing, (0, count - len(t.mixing)))) for t in self._terms
        )
        return Response(tuple(self._parameters), tuple(terms), tuple(self._theories))

    def add_parameter(
        self, name: str, prior: GaussianPrior | None, reference: float = 0.0, **limits: float
    ) -> None:
        centre = prior.centre if prior and prior.centre is not None else reference
        width = prior.width if prior else np.inf
        self._parameters.append(Parameter(name, reference, centre, width, **limits))

    def add_term(
        self, above: Floats, below: Floats | None = None, *, is_shift: bool = False
    ) -> None:
        """Add factors (N,) on the numerators and on any denominators, or else shifts."""
        factors, sources = np.zeros(self._count + 1), np.arange(self._count)
        factors[self._above] = above
        if below is not None:
            factors[self._below] = below
        if is_shift:
            sources[self._above] = self._below
        self._terms.append(Term(len(self._parameters) - 1, 1, np.ones(1), factors[:-1], sources))

    def add_given(self, entry: TheoryParameter) -> None:
        self.add_parameter(entry.name, entry.prior)
        for key, given in (("factors", entry.factors), ("shifts", entry.shifts)):
            if given:
                with naming(f"theory_parameters: {entry.name}: {key}"):
                    self.add_term(_by_point(self._inputs, given), is_shift=key == "shifts")

    def add_interpolated(self, entry: TheoryParameter) -> None:
        inputs, theories = self._inputs, self._inputs.interpolated[entry.name]
        reference, first = card_value(inputs.theory_id, entry.name), len(self._theories)
        self.add_parameter(
            entry.name, entry.prior, reference, low=min(theories), high=max(theories)
        )
        self._theories += [observables_in_theory(inputs, n) for n in list(theories.values())[1:]]
        ones, sources = np.ones(self._count), np.arange(self._count)
        for power, weights in enumerate(
            polynomial_through([v - reference for v in theories])[1:], 1
        ):
            mixing = np.concatenate([weights[:1], np.zeros(first - 1), weights[1:]])
            self._terms.append(Term(len(self._parameters) - 1, power, mixing, ones, sources))

    def add_power_corrections(self, config: PowerCorrections) -> None:
        datasets = [(files.info, self._inputs.kept(files.info)) for files in self._inputs.datasets]
        for name, (above, below) in power_factors(config, datasets).items():
            for index, (node, width) in enumerate(node_priors(config, name)):
                if width:
                    self.add_parameter(node, GaussianPrior(width=width))
                    self.add_term(above[index], below[index])
