"""Finding the weight penalty α Σ w², where α is 1/⟨w²⟩ of the ensemble before.

One α serves all kernels. With one for each layer or flavour, a part whose scale the next layer or a
sum rule can make up for shrinks without end.
"""

import logging
from collections.abc import Callable
from contextlib import closing

import numpy as np

from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.fit.penalty import with_strength
from n3fit.model.architecture import make_architecture
from n3fit.model.structure import NetworkBuilder
from n3fit.problem.members import make_replica
from n3fit.problem.problem import Problem
from n3fit.runcard import Runcard
from n3fit.training.evaluator import PdfEvaluator
from n3fit.training.result import Event, Result
from n3fit.training.schedule import make_schedule
from n3fit.training.trainer import Trainer

log = logging.getLogger(__name__)

NETWORKS, ROUNDS = 8, 12
#: Fixed, so that the strength does not depend on the cores of the job that finds it.
BATCH = 4
#: It is stable when a round changes it by less than this share.
STABLE = 0.05


def iterate_penalty(
    card: Runcard, problem: Problem, network: NetworkBuilder | None, watch: Callable[[Event], None]
) -> list[float]:
    """Return each round's strength. The last is the stable one."""
    members = [make_replica(problem, card, number) for number in range(1, NETWORKS + 1)]
    rounds, cores = [0.0], available_cores(card.maxcores)
    log.info("Fits of %d replicas will find the weight penalty.", NETWORKS)
    for count in range(1, ROUNDS + 1):
        own = with_strength(card, rounds[-1])
        architecture = make_architecture(own, problem, network)
        schedule = make_schedule(own, problem)
        trainer = Trainer(problem, architecture, schedule, batch=BATCH, cores=cores, tighten=False)
        model, squares = PdfEvaluator(architecture, problem.x).model, []
        with closing(trainer.train(members)) as events:
            for event in events:
                watch(event)
                if isinstance(event, Result) and event.passed:
                    kernels = [each.ravel() for each in model.kernels(event.weights)]
                    squares.append(float(np.mean(np.concatenate(kernels) ** 2)))
        if len(squares) < NETWORKS / 2:
            break
        rounds.append(float(f"{1 / np.mean(sorted(squares)):.4g}"))
        log.info("Penalty round %d: the strength is %g.", count, rounds[-1])
        if abs(rounds[-2] / rounds[-1] - 1) < STABLE:
            return rounds
    raise InputError(
        f"The weight penalty did not settle; it ended at {rounds[-1]:g}. The network may be too "
        "large for these data. Make it smaller, or give `regularizer: l1_l2` with `l2`."
    )
