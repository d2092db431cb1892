"""One replica's weights in a Keras `.weights.h5` file: ours, or those of NNPDF's dense network."""

from pathlib import Path

import h5py
import numpy as np

from n3fit.arrays import Weights
from n3fit.errors import InputError
from n3fit.files import check_version
from n3fit.model.architecture import Architecture
from n3fit.model.network import DenseNetwork
from n3fit.model.pdf import PdfModel
from n3fit.replicas.stored import check_replica_file

_NNPDF_LAYERS = "layers/meta_model/layers/meta_model/layers"

FORMAT_VERSION = 1


def save_weights(path: Path, architecture: Architecture, weights: Weights) -> None:
    model = PdfModel(architecture)
    model.write(weights)
    model.save_weights(path)
    with h5py.File(path, "r+") as file:
        file.attrs["n3fit_format_version"] = FORMAT_VERSION
        file.attrs["flavours"] = _flavours(architecture)
        if architecture.is_centred:
            file.attrs["is_centred"] = True


def load_weights(path: Path, architecture: Architecture) -> Weights:
    """Read the network's weights and the preprocessing exponents."""
    check_replica_file(path)
    model = PdfModel(architecture)
    try:
        with h5py.File(path, "r") as file:
            # Gauss–Newton gives the network other inputs, so the same weights are another PDF.
            if ("is_centred" in file.attrs) != architecture.is_centred:
                raise InputError(
                    f"{path} holds the weights of a network with other inputs. Use the `solver` "
                    "and the feature scaling of the fit that saved it."
                )
            if _NNPDF_LAYERS in file:
                _read_nnpdf(file, model, architecture)
                return model.read()
            version, flavours = file.attrs["n3fit_format_version"], file.attrs["flavours"]
        check_version(path, version, FORMAT_VERSION)
        if flavours != _flavours(architecture):
            raise InputError(f"{path} is for the flavours {flavours}. List those in fitting.basis.")
        # Each replica is given its own photon, so a QED fit can start from one without QED.
        model.load_weights(path, objects_to_skip=[model.photon] if model.photon else [])
    except (OSError, KeyError):
        raise InputError(f"{path} is damaged, or is not a file that `save` wrote.") from None
    except ValueError:
        raise InputError(
            f"{path} holds the weights of another network, or does not end in .weights.h5. Give "
            "`parameters` the layers and the feature scaling of the fit that saved it."
        ) from None
    return model.read()


def _read_nnpdf(file: h5py.File, model: PdfModel, architecture: Architecture) -> None:
    layers, basis = file[_NNPDF_LAYERS], architecture.fitting.basis
    count = sum(name.startswith("dense") for name in layers)
    names = ["dense", *(f"dense_{n}" for n in range(1, count))]
    if not isinstance(model.network, DenseNetwork):
        raise ValueError("not a perceptron")
    for name, kernel, bias in zip(names, model.network.kernels, model.network.biases, strict=True):
        kernel.assign(layers[name]["vars/0"][()].T[None, None])
        bias.assign(layers[name]["vars/1"][()][None, None, :, None])
    # The file has α and β flavour by flavour, the trainable ones first.
    stored = file["layers/preprocessing/vars"]
    values = np.reshape([stored[str(n)][()] for n in range(len(stored))], 2 * len(basis))
    fixed = [(not each.trainable, not each.trainable or model.feature_scaling) for each in basis]
    places = np.ravel(fixed).argsort(kind="stable").argsort()
    model.preprocessing.exponents.assign(values[places].reshape(-1, 2).T.reshape(1, -1))


def _flavours(architecture: Architecture) -> str:
    return " ".join(architecture.fitting.flavours)
