"""One round in the search for the self-consistent weight penalty."""

from collections.abc import Callable
from contextlib import closing

import numpy as np

from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.model.architecture import make_architecture
from n3fit.model.structure import NetworkBuilder
from n3fit.problem.members import make_replica
from n3fit.problem.problem import Problem
from n3fit.runcard import Runcard
from n3fit.training.evaluator import PdfEvaluator
from n3fit.training.result import Event, Result
from n3fit.training.schedule import make_schedule
from n3fit.training.trainer import Trainer

NETWORKS = 8
#: Fixed, so that the strength does not depend on the cores of the job that finds it.
BATCH = 4


def next_strength(
    card: Runcard, problem: Problem, network: NetworkBuilder | None, watch: Callable[[Event], None]
) -> float:
    """Fit the first replicas of `card`, and return 1/⟨w²⟩ of their kernels."""
    members = [make_replica(problem, card, number) for number in range(1, NETWORKS + 1)]
    architecture, schedule = make_architecture(card, problem, network), make_schedule(card, problem)
    cores = available_cores(card.maxcores)
    trainer = Trainer(problem, architecture, schedule, batch=BATCH, cores=cores, tighten=False)
    model, squares, reason = PdfEvaluator(architecture, problem.x).model, [], ""
    with closing(trainer.train(members)) as events:
        for event in events:
            watch(event)
            if isinstance(event, Result):
                reason = event.reason or reason
                kernels = np.concatenate([each.ravel() for each in model.kernels(event.weights)])
                squares += [float(np.mean(kernels**2))] * event.passed
    if len(squares) < NETWORKS / 2:
        raise InputError(
            f"With a weight penalty of {schedule.l2:g}, most replicas are vetoed; for one, "
            f"{reason}. Check that `parameters` can fit these data, or try a smaller network."
        )
    return float(f"{1 / np.mean(sorted(squares)):.4g}")
