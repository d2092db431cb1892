"""The strong coupling of an LHAPDF member: from a table, a formula, or its differential equation.

With n flavours it obeys dα_s/d ln Q² = −Σ_i b_i α_s^(i+2). For LHAPDF's formula and equation,
`AlphaS_OrderQCD` is the number of terms, so that 1 is leading order and 0 is no running at all.
"""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np
from numpy.polynomial.polynomial import polyval, polyval2d

from n3fit.arrays import Floats
from n3fit.pdf.interpolation import Axis
from n3fit.pdf.keys import QUARKS, Settings

#: π^(i+1) b_i, as polynomials in n (Baikov, Chetyrkin and Kühn, arXiv:1606.08659).
#: The fourth has LHAPDF's 27.1329, where the paper has 27.1339.
_BETAS = (
    (11 / 4, -1 / 6),
    (51 / 8, -19 / 24),
    (2857 / 128, -5033 / 1152, 325 / 3456),
    (114.23033, -27.132891, 1.5823791, 0.005856696),
    (524.56, -181.8, 17.16, -0.22586, -0.0017993),
)
#: At a threshold α_s changes by the factor 1 + Σ_k c_k (α_s/π)^k (Chetyrkin, Kühn and Sturm,
#: hep-ph/0512060). Each c_k has a row for each power of ln(Q²/m²), which is a polynomial in the
#: number of light flavours.
_DOWNWARDS = (
    [[0], [-1 / 6]],
    [[11 / 72], [-11 / 24], [1 / 36]],
    [[0.972057, -0.0846515], [-1.65799, 0.116319], [0.0920139, -1 / 36], [-1 / 216, 0]],
    [
        [5.17035, -1.00993, -0.0219784], [-8.42914, 1.30983, 0.0367852],
        [0.629919, -0.143036, 0.00371335], [-0.181617, -0.0244985, 1 / 324], [1 / 1296, 0, 0],
    ],
)  # fmt: skip
_UPWARDS = (
    [[0], [1 / 6]],
    [[-11 / 72], [11 / 24], [1 / 36]],
    [[-0.972057, 0.0846515], [1.53067, -0.116319], [0.289931, 1 / 36], [1 / 216, 0]],
    [
        [-5.10032, 1.00993, 0.0219784], [7.03696, -1.22518, -0.0367852],
        [1.59462, 0.0267168, 0.00371335], [0.280575, 0.0522762, -1 / 324], [1 / 1296, 0, 0],
    ],
)  # fmt: skip
#: LHAPDF takes a larger α_s, from a table or its equation, to have diverged.
_LARGEST = 2.0


def beta_coefficients(flavours: int) -> list[float]:
    """Return the b_i of dα_s/d ln Q² = −Σ b_i α_s^(i+2)."""
    return [float(polyval(flavours, b)) / math.pi**i for i, b in enumerate(_BETAS, 1)]


def strong_coupling(settings: Settings) -> Callable[[float], float]:
    """Return α_s as a function of Q in GeV. It is infinite where the coupling has diverged."""
    kind = settings.choice("AlphaS_Type", "ipol", "analytic", "ode")
    if kind == "analytic":
        return Formula(settings)
    if kind == "ode":
        return Equation(settings).table()
    q, values = settings.numbers("AlphaS_Qs"), settings.numbers("AlphaS_Vals")
    if len(q) != len(values) or not 0 < q.min() < q.max():
        raise settings.fault("AlphaS_Qs", "two or more positive scales, one for each AlphaS_Vals")
    return Table((q * q).tolist(), values)


class Table:
    """Cubic in ln Q². Below the table α_s goes on as a power, and above it stays constant."""

    def __init__(self, q2: Sequence[float], values: Floats) -> None:
        self._axis, self._values = Axis(tuple(q2)), values

    def __call__(self, q: float) -> float:
        nodes, values = self._axis.nodes, self._values
        if q * q >= nodes[-1]:
            return float(values[-1])
        with np.errstate(all="ignore"):
            if q * q < nodes[0]:
                n = next(n for n, node in enumerate(nodes) if node != nodes[0])
                power = np.log(values[n] / values[0]) / math.log(nodes[n] / nodes[0])
                return float(values[0] * (q * q / nodes[0]) ** power)
            indices, weights, _ = self._axis.stencil(np.array([q * q]))
            value = float(weights[0] @ np.where(weights[0], values[indices[0]], 0))
        return value if abs(value) < _LARGEST else math.inf


class _Running:
    """The order and the flavours, for which a key with `AlphaS_` overrides the PDF's own."""

    def __init__(self, settings: Settings) -> None:
        def all_six(*prefixes: str) -> list[float]:
            """LHAPDF ignores such keys unless every quark has one."""
            for prefix in prefixes:
                if all(prefix + quark in settings for quark in QUARKS):
                    return [settings.number(prefix + quark) ** 2 for quark in QUARKS]
            return []

        self.loops = int(settings.number("AlphaS_OrderQCD", 5))
        #: Both are squared, and in the order of the quarks' ids.
        self.masses = all_six("AlphaS_M", "M")
        self.thresholds = all_six("AlphaS_Threshold", "Threshold") or self.masses
        scheme = settings.word("AlphaS_FlavorScheme", settings.word("FlavorScheme", "variable"))
        most = int(settings.number("AlphaS_NumFlavors", settings.number("NumFlavors", 5)))
        self.is_fixed, self.most = scheme == "fixed", most if scheme in ("fixed", "variable") else 5

    def flavours(self, q2: float) -> int:
        active = max((n for n, edge in enumerate(self.thresholds, 1) if edge < q2), default=0)
        return self.most if self.is_fixed else min(active, self.most)


class Formula(_Running):
    """The expansion in 1/ln(Q²/Λ²), to four loops (Chetyrkin et al., hep-ph/9706430)."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        keys = {n: f"AlphaS_Lambda{n}" for n in (3, 4, 5) if f"AlphaS_Lambda{n}" in settings}
        self._lambdas = {n: settings.number(key) for n, key in keys.items()}
        usable = (n == self.most if self.is_fixed else n <= self.most for n in keys)
        if not any(usable) or min(self._lambdas.values()) <= 0:
            raise settings.fault("AlphaS_Type", "ipol with a table, or analytic with a Λ above 0")

    def __call__(self, q: float) -> float:
        flavours = min(max(self.flavours(q * q), min(self._lambdas)), max(self._lambdas))
        scale = self._lambdas[max(n for n in self._lambdas if n <= flavours)]
        if q <= scale:
            return math.inf
        if self.loops == 0:
            return 0.118  # LHAPDF's own value, whatever AlphaS_MZ is.
        b0, *others = beta_coefficients(flavours)
        c1, c2, c3, _ = (b / b0 for b in others)
        t = 2 * math.log(q / scale)
        lowest, log = 1 / (b0 * t), math.log(t)
        terms = (
            1,
            -c1 * log,
            c1**2 * (log**2 - log - 1) + c2,
            c1**3 * (-(log**3) + 2.5 * log**2 + 2 * log - 0.5) - 3 * c1 * c2 * log + c3 / 2,
        )
        return sum(term * lowest**power for power, term in enumerate(terms[: self.loops], 1))


class Equation(_Running):
    """The numerical solution, tabulated from M_Z downwards and then upwards."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        keys = ("AlphaS_MassReference", "AlphaS_Reference")
        keys = keys if all(key in settings for key in keys) else ("MZ", "AlphaS_MZ")
        (q, alphas), mz = map(settings.number, keys), settings.number("MZ")
        if not (min(q, mz, alphas) > 0 and max(q, mz) < 1e4):
            raise settings.fault(keys[1], f"α_s at the scale {keys[0]}, for `AlphaS_Type: ode`")
        self._start, self._mz2 = (q * q, alphas), mz * mz
        if "AlphaS_Qs" in settings:
            self._nodes: list[float] = (settings.numbers("AlphaS_Qs") ** 2).tolist()
        else:
            ranges = (
                np.arange(1, 10) / 10, np.arange(1, mz, 0.25),
                np.arange(4 * math.ceil(mz / 4), 1000, 4), np.arange(1000, 2000, 50),
            )  # fmt: skip
            heavy = self.thresholds[3:]
            self._nodes = sorted([*(np.concatenate(ranges) ** 2).tolist(), *heavy, *heavy])
        if self._nodes[-1] < self._mz2:
            self._nodes.append(self._mz2)
        if not 0 < min(self._nodes) < max(self._nodes):
            raise settings.fault("AlphaS_Qs", "two or more positive scales")

    def table(self) -> Table:
        nodes = self._nodes
        below = max(1, len(list(takewhile(lambda node: node < self._mz2, nodes))))
        down = self._along(range(below - 1, -1, -1))
        return Table(nodes, np.array([*down[::-1], *self._along(range(below, len(nodes)))]))

    def _along(self, indices: range) -> list[float]:
        """Return α_s at these nodes. A node that is repeated is a threshold."""
        nodes, way = self._nodes, indices.step
        values: list[float] = []
        (q2, alphas), is_careful = self._start, False
        for n in indices:
            is_threshold = 0 <= n + 2 * way < len(nodes) and nodes[n] == nodes[n + way]
            if not (values and nodes[n] == nodes[n - way]):
                q2, alphas = self._walk(q2, alphas, nodes[n], is_threshold or is_careful)
                is_careful = is_threshold and way < 0
            values.append(alphas)
            if is_threshold and alphas < _LARGEST:
                old, new = (self.flavours(nodes[k]) for k in (max(n - way, 0), n + 2 * way))
                alphas *= self._matching(alphas, q2, old, new)
        return values

    def _matching(self, alphas: float, q2: float, old: int, new: int) -> float:
        if old == new:
            return 1.0
        log, light = math.log(q2 / self.masses[max(old, new) - 1]), min(old, new)
        rows = (_UPWARDS if new > old else _DOWNWARDS)[: self.loops]
        terms = [float(polyval2d(log, light, np.array(row))) for row in rows]
        return float(polyval(alphas / math.pi, [1, *terms]))

    def _walk(self, q2: float, alphas: float, goal: float, careful: bool) -> tuple[float, float]:
        """Return the Q² at which LHAPDF stops on its way to `goal`, and α_s there.

        It takes millions of equal steps in Q², and stops a little short, which changes α_s by up
        to 10⁻⁴. We go to the same point, but take each run of equal steps at once.
        """
        stride, tolerance = (0.4, 2e-4) if careful else (2.0, 1e-3)
        way, step = math.copysign(1, goal - q2), tolerance / 2.1
        if q2 < 1:
            step, tolerance = 0.01, 0.0051
        elif (strides := math.floor(abs(goal - q2) / stride) - 9) > 0:
            q2, alphas = self._steps(q2, alphas, way * stride, strides if way > 0 else 1)
        while way * (goal - q2) > tolerance and alphas < _LARGEST:
            # The steps' rounding adds up too. It changes at each power of two.
            rounded = (q2 + way * step) - q2
            edge = 2.0 ** (math.floor(math.log2(q2)) + (way > 0))
            count = min((abs(goal - q2) - tolerance), abs(edge - q2)) / abs(rounded or step)
            q2, alphas = self._steps(q2, alphas, rounded or goal - q2, max(math.ceil(count), 1))
        return q2, alphas

    def _steps(self, q2: float, alphas: float, step: float, count: int) -> tuple[float, float]:
        """The number of flavours changes only after the step that crosses a threshold."""
        while count and alphas < _LARGEST:
            ahead = ((edge - q2) / step for edge in self.thresholds)
            taken = min([count, *(math.floor(steps) + 1 for steps in ahead if steps >= 0)])
            end = q2 + taken * step
            q2, alphas, count = end, self._solve(q2, alphas, end), count - taken
        return q2, alphas if alphas < _LARGEST else math.inf

    def _solve(self, q2: float, alphas: float, end: float) -> float:
        """Integrate by Runge and Kutta's method in ln Q², with the flavours of the start."""
        if end <= 0:
            return math.inf
        betas = beta_coefficients(self.flavours(q2))[: self.loops]

        def slope(a: float) -> float:
            return -sum(b * min(a, 10) ** power for power, b in enumerate(betas, 2))

        count = math.ceil(abs(math.log(end / q2)) / 0.03) or 1
        h = math.log(end / q2) / count
        for _ in range(count):
            k1 = slope(alphas)
            k2 = slope(alphas + h * k1 / 2)
            k3 = slope(alphas + h * k2 / 2)
            alphas += h * (k1 + 2 * k2 + 2 * k3 + slope(alphas + h * k3)) / 6
        return alphas
