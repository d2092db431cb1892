"""Finding a weight penalty Σ α w²: each layer's α is 1/⟨w²⟩ of the ensemble before."""

import logging
from collections.abc import Callable
from contextlib import closing

import numpy as np

from n3fit.cluster.cores import available_cores
from n3fit.errors import InputError
from n3fit.fit.penalty import with_strengths
from n3fit.model.architecture import make_architecture
from n3fit.problem.members import make_replica
from n3fit.problem.problem import Problem
from n3fit.runcard import Runcard
from n3fit.training.evaluator import PdfEvaluator
from n3fit.training.result import Event, Result
from n3fit.training.schedule import make_schedule
from n3fit.training.trainer import Trainer

log = logging.getLogger(__name__)

NETWORKS, ROUNDS = 8, 12
#: Fixed, so that the strengths do not depend on the cores of the job that finds them.
BATCH = 4
#: They are stable when no layer's changes by more than this, or than twice its statistical error.
STABLE = 0.1


def iterate_penalty(
    card: Runcard, problem: Problem, watch: Callable[[Event], None]
) -> list[list[float]]:
    """Return each round's strengths, by layer. The last are the stable ones."""
    members = [make_replica(problem, card, number) for number in range(1, NETWORKS + 1)]
    rounds, cores = [[0.0] * len(card.parameters.nodes_per_layer)], available_cores(card.maxcores)
    log.info("Fits of %d replicas will find the weight penalty.", NETWORKS)
    for count in range(1, ROUNDS + 1):
        own = with_strengths(card, rounds[-1])
        architecture, schedule = make_architecture(own, problem), make_schedule(own, problem)
        trainer = Trainer(problem, architecture, schedule, batch=BATCH, cores=cores, tighten=False)
        passed = []
        with closing(trainer.train(members)) as events:
            for event in events:
                watch(event)
                if isinstance(event, Result) and event.passed:
                    passed.append(event)
        if len(passed) < NETWORKS / 2:
            break
        model = PdfEvaluator(architecture, problem.x).model
        passed.sort(key=lambda result: result.member.number)
        squares = np.array(
            [[np.mean(k**2) for k in model.kernels(r.weights)] for r in passed], float
        )
        strengths = 1 / squares.mean(axis=0)
        errors = strengths * squares.std(axis=0, ddof=1) / np.sqrt(len(passed))
        change = np.abs(rounds[-1] / strengths - 1)
        rounds.append([float(f"{each:.4g}") for each in strengths])
        log.info("Penalty round %d: the layers' strengths are %s.", count, rounds[-1])
        if count > 1 and (change < np.maximum(STABLE, 2 * errors)).all():
            return rounds
    raise InputError(
        f"The weight penalty did not settle; its last strengths were {rounds[-1]}. Check that "
        "`parameters` can fit these data, or give `regularizer: l1_l2` with `l2_per_layer`."
    )
