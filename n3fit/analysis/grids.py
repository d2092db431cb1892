"""Predictions from PineAPPL grids and FK tables, for one PDF or for all members of a set."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, product, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from pineappl.pids import PidBasis

from n3fit.analysis.convolution import CENTRAL, Factors, SparseGrid, parton_id
from n3fit.arrays import Floats
from n3fit.errors import InputError, OutOfRange
from n3fit.flavours import PARTON_IDS, PARTONS
from n3fit.pdf.interpolation import Points
from n3fit.pdf.member import Member
from n3fit.pdf.single import PDF, parton_values, require_polarisation, require_proton
from n3fit.theory import ORDER_KEY, UNCOMPUTED_KEY, panic_means, read_grid
from n3fit.theory.reader import polarised_legs

if TYPE_CHECKING:
    from n3fit.analysis.pdf_set import PDFSet

#: A grid's interpolation leaves small weights a few nodes beyond its events. So this much of a
#: bin may come from below a set's least x, where the set is extrapolated as by LHAPDF.
MOST_EXTRAPOLATED = 1e-3
#: Members go through a grid in batches, whose arrays have at most about so many numbers.
_BATCH_NUMBERS = 2**20
NO_PHOTON = "{} has no photon, so the channels with one are left out."


class Grids:
    """Grids or FK tables, whose bins follow one another."""

    def __init__(self, paths: Sequence[Path | str]) -> None:
        if not paths:
            raise InputError("Name at least one PineAPPL grid. For a runcard's data, use `chi2`.")
        self.paths = list(map(Path, paths))
        self.files = list(map(GridFile, self.paths))
        grids = [file.grid for file in self.files]
        limits = [each for grid in grids for each in grid.bin_limits()]
        self.bins = len(limits)
        #: The edges (bins, 2) in each variable. The bins of an FK table are only numbered.
        self.axes: list[Floats] = []
        if len(set(map(len, limits))) == 1 and all(file.axes for file in self.files):
            self.axes = list(np.array(limits).swapaxes(0, 1))
        #: What each bin's cross section is divided by.
        self.widths: Floats = np.concatenate([grid.bin_normalizations() for grid in grids])

    def __str__(self) -> str:
        return ", ".join(map(str, self.paths))

    def notes(self, pdf: "PDFSet") -> list[str]:
        """Return what is known of the accuracy of this PDF's predictions."""
        orders = (file.grid.metadata.get(ORDER_KEY) for file in self.files)
        notes = [f"The predictions are at {order}." for order in dict.fromkeys(orders) if order]
        if any(file.has_photon for file in self.files) and not pdf.has_photon:
            notes.append(NO_PHOTON.format(pdf.name))
        return notes

    @property
    def has_fk_table(self) -> bool:
        """Whether any takes no α_s, and the PDFs at one low scale."""
        sparse = (file.sparse for file in self.files)
        return any(not len(s.ren) and len(set(s.q)) == 1 and s.q[0] < 5 for s in sparse)

    @property
    def points(self) -> Floats:
        """The x and the Q (2, points) at which the grids take a PDF, at their central scales."""
        return np.hstack([[file.sparse.x, file.sparse.q] for file in self.files])

    def predict(self, pdf: PDF) -> Floats:
        """Return one PDF's predictions (bins,)."""
        return self.predict_many([pdf]).ravel()

    def predict_many(self, pdfs: Iterable[PDF], xf: Iterator[Floats] | None = None) -> Floats:
        """Return the predictions (M, bins) of M PDFs, each with its own α_s.

        `xf` yields their values (points, 14) at the `points`, and is used for any that are not
        LHAPDF files. A fit evolves its replicas much faster together than one by one.
        """
        ends = np.cumsum([len(file.sparse.x) for file in self.files])[:-1]

        def evaluate(pdf: PDF) -> list[tuple[Floats, Floats]]:
            if xf is None or isinstance(pdf, Member):
                return [file.evaluate(pdf) for file in self.files]
            pairs = zip(self.files, np.split(next(xf), ends), strict=True)
            return [file.evaluate(pdf, partons) for file, partons in pairs]

        size = max(1, _BATCH_NUMBERS // (1 + sum(file.sparse.size for file in self.files)))

        def checked(place: int, pdf: PDF) -> list[tuple[Floats, Floats]]:
            values = evaluate(pdf)
            for file in self.files if place == 0 else ():
                for q in file.sparse.q[:1].tolist():
                    require_polarisation(pdf, q, polarised=file.is_polarised, user=str(file.path))
            return values

        members, rows = starmap(checked, enumerate(pdfs)), []
        while batch := list(islice(members, size)):
            by_file = zip(self.files, zip(*batch, strict=True), strict=True)
            rows.append(np.hstack([file.convolve(values) for file, values in by_file]))
        return np.vstack(rows)

    def vary_scales(self, pdf: PDF, factors: Factors) -> Floats:
        """Return one PDF's predictions (bins,) with μ_R and μ_F multiplied by `factors`.

        They are NaN where a grid has no scale variations, or where a scale leaves the PDF's range.
        """
        return np.concatenate([file.vary_scales(pdf, factors) for file in self.files])


class GridFile:
    """One grid or FK table."""

    def __init__(self, path: Path) -> None:
        self.path, self.grid = path, read_grid(path, polarised=True)
        self.is_polarised, *others = set(polarised_legs(self.grid))
        if others:
            raise InputError(
                f"{path} takes one polarised and one unpolarised PDF. Use it through a runcard."
            )
        if self.grid.metadata.get(UNCOMPUTED_KEY):
            raise InputError(
                f"{path} has bins that were not computed. Use it through a runcard's cuts."
            )
        self.grid.rotate_pid_basis(PidBasis.Pdg)
        #: The file's name without its endings.
        self.name = path.name.removesuffix(".lz4").removesuffix(".pineappl")
        limits = self.grid.bin_limits()
        is_numbered = limits == [[(n, n + 1)] for n in range(len(limits))]
        #: The edges (bins, 2) in each variable; none if the bins are only numbered.
        self.axes: list[Floats] = [] if is_numbered else list(np.array(limits).swapaxes(0, 1))
        named = {pid for terms in self.grid.channels() for pids, _ in terms for pid in pids}
        both = {parton_id(*each) for each in product(named, (False, True))}
        #: Such as the leptons of some sets.
        self._other_ids = sorted(both - set(PARTON_IDS))
        self._least_x_checked = 0.0

    @property
    def has_photon(self) -> bool:
        return PARTONS["photon"] in self.grid.evolve_info([]).pids1

    @cached_property
    def sparse(self) -> SparseGrid:
        damaged = f"{self.path} is damaged, or has numbers that are not finite. Compute it again."
        with panic_means(damaged), np.errstate(all="ignore"):
            sparse = SparseGrid(self.grid, [*PARTON_IDS, *self._other_ids])
        if not sparse.is_finite:
            raise InputError(damaged)
        return sparse

    @cached_property
    def _points(self) -> Points:
        return Points(self.sparse.x, self.sparse.q)

    def evaluate(self, pdf: PDF, partons: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the xf (partons, points) and the α_s that it takes at its central scales."""
        x, q = self.sparse.x, self.sparse.q
        try:
            xf, alphas = self._xf(pdf, self._points, partons), self._alphas(pdf, self.sparse.ren)
            if isinstance(pdf, Member) and pdf.least_x != self._least_x_checked:
                self._check_extrapolation(pdf, xf, alphas)
        except OutOfRange as error:
            name = pdf.info.stem if isinstance(pdf, Member) else pdf
            raise OutOfRange(
                f"{self.path} needs {name} at x from {x.min():.3g} to {x.max():.3g}, and at Q from "
                f"{q.min():.4g} to {q.max():.4g} GeV. {error} Bins that lie outside can be removed "
                "from the grid, with `pineappl write --delete-bins`."
            ) from None
        return xf, alphas

    def convolve(
        self, values: Sequence[tuple[Floats, Floats]], factors: Factors = CENTRAL
    ) -> Floats:
        """Return the predictions (M, bins), from what `evaluate` gives for M PDFs."""
        xf, alphas = (np.stack(each, axis=-1) for each in zip(*values, strict=True))
        return self.sparse.convolve(xf, alphas, factors)

    def vary_scales(self, pdf: PDF, factors: Factors) -> Floats:
        """See `Grids.vary_scales`. A NaN among the PDF's values spreads only to its own bins."""
        sparse = self.sparse
        if not sparse.has_logs:
            return np.full(sparse.bins, np.nan)
        xf = np.full((14 + len(self._other_ids), len(sparse.x)), np.nan)
        for scale in np.unique(sparse.q):
            with suppress(OutOfRange):
                points = Points(sparse.x[sparse.q == scale], scale * factors[1])
                xf[:, sparse.q == scale] = self._xf(pdf, points)
        alphas = np.full(len(sparse.ren), np.nan)
        for place, scale in enumerate(sparse.ren[:, None] * factors[0]):
            with suppress(OutOfRange):
                (alphas[place],) = self._alphas(pdf, scale)
        return self.convolve([(xf, alphas)], factors).ravel()

    def typical_kinematics(self) -> Floats:
        """Return the typical x₁, x₂ and Q² (3, bins) of a grid for two hadrons, at leading order.

        The logarithms of x₁ and x₂ are the mean of ln x, plus and minus its standard deviation.
        For a mass M at the rapidity y, that gives x = M exp(±y) / √s.
        """
        x, q = self.sparse.x, self.sparse.q
        # A rough shape serves for every parton, and a tiny α_s leaves only the leading order.
        xf = np.tile(x**-0.2 * (1 - x) ** 4, (14 + len(self._other_ids), 1))
        alphas = np.full(len(self.sparse.ren), 1e-6)

        def mean(values: Floats) -> Floats:
            """With each PDF times (1 ± v), the two predictions differ by 2 σ ⟨v₁ + v₂⟩."""
            plain, up, down = self.convolve([(xf * (1 + n * values), alphas) for n in (0, 1, -1)])
            return np.asarray((up - down) / (4 * np.where(plain, plain, np.nan)))

        middle = mean(np.log(x))
        spread = np.sqrt((mean(np.log(x) ** 2) - middle**2).clip(0))
        return np.exp([middle + spread, middle - spread, mean(np.log(q**2))])

    def _xf(self, pdf: PDF, points: Points, partons: Floats | None = None) -> Floats:
        require_proton(pdf)
        if isinstance(pdf, Member):
            return pdf.at(points, [*PARTON_IDS, *self._other_ids]).T
        if partons is None:
            partons = np.empty((len(points.x), 14))
            for scale in np.unique(points.q).tolist():
                partons[points.q == scale] = parton_values(pdf, points.x[points.q == scale], scale)
        others = [
            [pdf.xfxQ(pid, x, q) for x, q in zip(points.x.tolist(), points.q.tolist(), strict=True)]
            for pid in self._other_ids
        ]
        return np.vstack([partons.T, *others])

    def _alphas(self, pdf: PDF, scales: Floats) -> Floats:
        if len(scales) and not hasattr(pdf, "alphasQ"):
            raise InputError(f"{self.path} needs α_s, and the PDF {pdf} has no method `alphasQ`.")
        return np.array([cast(Any, pdf).alphasQ(scale) for scale in scales.tolist()])

    def _check_extrapolation(self, pdf: Member, xf: Floats, alphas: Floats) -> None:
        """Refuse a bin that depends on x below the nodes. The members of a set fare alike."""
        below = self.sparse.x < pdf.least_x * (1 - 1e-6)
        if below.any():
            whole, inside = self.convolve([(xf, alphas), (np.where(below, 0, xf), alphas)])
            shares = np.abs(whole - inside) / np.where(whole, np.abs(whole), 1)
            if shares.max() > MOST_EXTRAPOLATED:
                raise OutOfRange(
                    f"{pdf} covers x from {pdf.least_x:g} only, and {shares.max():.1%} of bin "
                    f"{shares.argmax() + 1} would be extrapolated. Choose a PDF set that reaches "
                    "there."
                )
        self._least_x_checked = pdf.least_x
