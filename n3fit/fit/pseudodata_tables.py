"""A replica's pseudodata, as the three tables that NNPDF's code writes."""

import numpy as np
from numpy.typing import NDArray

from n3fit.arrays import Floats
from n3fit.csv_files import tab_line
from n3fit.fit.setup_files import POINT_LABELS, point_labels
from n3fit.float_texts import float_texts
from n3fit.problem.problem import Problem
from n3fit.problem.replica import ReplicaData


class PseudodataTables:
    """Their rows are the eigenmodes in the diagonal basis, and else the points, group by group."""

    def __init__(self, problem: Problem) -> None:
        self._modes = problem.modes
        self._test = "" if problem.true_predictions is None else "closuretest_"
        if problem.modes is None:
            firsts = [problem.groups.index(group) for group in problem.groups]
            self._order = problem.by_point(firsts).argsort(kind="stable")
            labels = point_labels(problem, problem.groups)
            self._header = POINT_LABELS
            self._labels = [tab_line(labels[point]) for point in self._order]
        else:
            self._order = np.arange(len(problem.data))
            self._header = [""]
            self._labels = [f"eigenmode {mode}" for mode in self._order]

    def texts(self, replica: ReplicaData) -> dict[str, str]:
        """Return the text of each table, by its file's name."""
        training = self._lines(replica.data)
        validation = training if replica.mirror is None else self._lines(replica.mirror)
        tables = {
            "training_pseudodata": training[replica.split.training[self._order]],
            "validation_pseudodata": validation[replica.split.validation[self._order]],
            "pseudodata_table": training,
        }
        header = tab_line([*self._header, f"replica {replica.number}"]) + "\n"
        return {
            f"datacuts_theory_{self._test}fitting_{name}.csv": header + "".join(lines.tolist())
            for name, lines in tables.items()
        }

    def _lines(self, data: Floats) -> NDArray[np.object_]:
        """Return the rows (N,) for data (N,) at the points."""
        values = self._modes.rotate(data) if self._modes else data
        pairs = zip(self._labels, float_texts(values[self._order]), strict=True)
        return np.array([f"{label}\t{value}\n" for label, value in pairs], dtype=object)
