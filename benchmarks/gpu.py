"""Time 1,000 replicas on a GPU machine that has only JAX, and judge them on the exact tables.

    python benchmarks/gpu.py pack FOLDER CARD     # here: the compiled loop and the fast tables
    python benchmarks/gpu.py run FOLDER           # there: writes FOLDER/results.npz
    python benchmarks/gpu.py check FOLDER CARD    # here again

This times the loop alone: without the exact tables the compressed ones are never checked.
Where n3fit and the theory are installed, time `n3fit CARD 1 -r 1000` instead.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np


def set_up(path: Path, count: int):
    """Return the objective, its compressed model, and each replica's state and inputs."""
    from n3fit import load_runcard
    from n3fit.compression import whitening
    from n3fit.compression.tables import FAST
    from n3fit.problem.inputs import resolve_inputs
    from n3fit.problem.problem import load_problem
    from n3fit.problem.replica import make_replica
    from n3fit.training.look_back import LookBack
    from n3fit.training.objective import Objective

    # Gram matrices for each replica would be too large to carry.
    whitening.SHARING_GAIN = count
    card = load_runcard(path)
    problem = load_problem(resolve_inputs(card))
    replicas = [make_replica(problem, card, n + 1) for n in range(count)]
    objective = Objective(card, problem, replicas, count)
    solver, model, starts = LookBack(objective), objective.compressed(FAST, count), []
    for replica in replicas:
        state = solver.init(replica, objective.first_weights(replica))
        state = state._replace(tables=state.tables.on(model.tables))
        starts.append((state.loop, solver.inputs(model, replica, state)))
    return objective, model, starts


def pack(folder: Path, card: Path, count: int) -> None:
    import jax

    from n3fit.training.backend import stack, to_tensors
    from n3fit.training.epochs import EpochLoop, LoopOptions
    from n3fit.training.hyperparameters import LOG_INTERVAL

    objective, model, starts = set_up(card, count)
    settings, dtype = objective.hyperparameters, objective.architecture.dtype
    loop = EpochLoop(model.shape, LoopOptions.of(objective.card.parameters))
    arguments = *to_tensors(stack(starts, count), dtype), model.shared, to_tensors(settings, dtype)
    leaves, structure = jax.tree.flatten(arguments)

    def flat_loop(*arrays):
        return jax.tree.leaves(loop.run(*jax.tree.unflatten(structure, arrays))[0])

    folder.mkdir(parents=True, exist_ok=True)
    program = jax.export.export(jax.jit(flat_loop), platforms=["cpu", "cuda"])(*leaves)
    (folder / "loop.bin").write_bytes(program.serialize())
    np.savez_compressed(folder / "inputs.npz", *leaves, calls=settings.epochs // LOG_INTERVAL)


def run(folder: Path, deterministic: bool) -> None:
    import jax

    start = time.perf_counter()
    program = jax.export.deserialize(bytearray((folder / "loop.bin").read_bytes()))
    loop = jax.jit(program.call, compiler_options={"xla_gpu_deterministic_ops": deterministic})
    arrays = dict(np.load(folder / "inputs.npz"))
    calls, leaves = int(arrays.pop("calls")), jax.device_put(list(arrays.values()))
    for _ in range(calls):
        state = loop(*leaves)
        leaves[: len(state)] = state
    np.savez(folder / "results.npz", *state)
    print(f"{len(state[0])} replicas in {time.perf_counter() - start:.1f} s on {jax.devices()[0]}")


def check(folder: Path, card: Path) -> None:
    import jax

    from n3fit.arrays import Weights
    from n3fit.problem.replica import replica_chi2s
    from n3fit.training.backend import unstack

    leaves = list(np.load(folder / "results.npz").values())
    count = len(leaves[0])
    objective, _, starts = set_up(card, count)
    states = unstack(jax.tree.unflatten(jax.tree.structure(starts[0][0]), leaves), count)
    problem, chi2, errors = objective.problem, [], []
    for replica, state, (_, inputs) in zip(objective.replicas, states, starts, strict=True):
        (exact,) = objective.evaluate([Weights(state.best.weights, inputs.fixed_weights)])
        if state.best.epoch >= 0 and not exact.negative:
            _, validation = replica_chi2s(problem, replica)
            (exact_chi2,) = validation((replica.validation_data - exact.predictions)[None])
            chi2.append(problem.chi2(exact.predictions) / len(problem.data))
            errors.append(abs(state.best.validation_chi2 - exact_chi2))
    print(f"{len(chi2)} of {count} pass on the exact tables; mean chi2/N {np.mean(chi2):.3f}")
    print(f"|fast - exact| validation chi2: median {np.median(errors):.2f}, max {max(errors):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["pack", "run", "check"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("card", type=Path, nargs="?")
    parser.add_argument("--replicas", type=int, default=1000)
    parser.add_argument("--any-order", action="store_true", help="run without deterministic sums")
    arguments = parser.parse_args()
    os.environ["KERAS_BACKEND"] = "jax"
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if arguments.step != "run":
        os.environ["JAX_PLATFORMS"] = "cpu"  # A program with a GPU's options cannot be packed.
    if arguments.step == "run":
        run(arguments.folder, not arguments.any_order)
    elif arguments.card is None:
        parser.error(f"{arguments.step} needs the runcard")
    elif arguments.step == "pack":
        pack(arguments.folder, arguments.card, arguments.replicas)
    else:
        check(arguments.folder, arguments.card)


if __name__ == "__main__":
    main()
