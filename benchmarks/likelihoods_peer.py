"""The side of likelihoods.py that runs in rabbit-fit's environment."""

import argparse
import json

import h5py
import numpy as np


def write(name):
    import hist
    from rabbit import tensorwriter

    with h5py.File(f"{name}.h5") as file:
        model = {key: file[key][()] for key in file}
    processes, signals, nuisances, groups = (
        [word.decode() for word in model[key]]
        for key in ("processes", "signals", "nuisances", "groups")
    )
    nominal, is_sparse = model["nominal"], "entries" in model
    axis = hist.axis.Integer(0, len(nominal), name="bin", underflow=False, overflow=False)

    variances = model.get("variances", nominal)

    def histogram(values, variances=None):
        made = hist.Hist(axis, storage=hist.storage.Weight())
        made.view().value = values
        made.view().variance = values if variances is None else variances
        return made

    writer = tensorwriter.TensorWriter(sparse=is_sparse)
    writer.add_channel([axis], "bins")
    writer.add_data(histogram(model["data"]), "bins")
    for p, process in enumerate(processes):
        template = histogram(nominal[:, p], variances[:, p])
        writer.add_process(template, process, "bins", signal=process in signals)
        logs = np.zeros((2, len(nominal), len(nuisances)))
        if is_sparse:
            rows = model["entries"][:, 1] == p
            bins, _, columns = model["entries"][rows].T
            logs[:, bins, columns] = model["log_up"][rows], model["log_down"][rows]
        else:
            logs[:] = model["log_up"][:, p], model["log_down"][:, p]
        for k in np.flatnonzero(logs.any(axis=(0, 1))):
            varied = [histogram(nominal[:, p] * np.exp(side)) for side in logs[..., k]]
            writer.add_systematic(
                varied, nuisances[k], process, "bins", symmetrize=None, groups=[groups[k]]
            )
    writer.write(".", f"{name}.rabbit.hdf5")


def read(name):
    from rabbit import io_tools

    found = io_tools.get_fitresult(f"{name}.result.hdf5")["parms"].get()
    pairs = np.transpose([found.values(), np.sqrt(found.variances())]).tolist()
    print(json.dumps(dict(zip(found.axes[0], pairs, strict=True))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["write", "read"])
    parser.add_argument("name", help="the model")
    arguments = parser.parse_args()
    {"write": write, "read": read}[arguments.step](arguments.name)
