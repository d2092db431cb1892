"""Experimental data: datasets, cuts, covariance, pseudodata and splits. See docs/data.md."""

from n3fit.data.catalogue import DatasetInfo, TheorySpec, UnknownDataset, find_dataset
from n3fit.data.covariance import Block, Covariance, covariance
from n3fit.data.cuts import Cuts
from n3fit.data.dataset import Dataset, load_dataset
from n3fit.data.eigenmodes import Eigenmodes, ModeBlock, eigenmodes
from n3fit.data.names import package_folder
from n3fit.data.pseudodata import pseudodata
from n3fit.data.seeds import ALL, replica_seed
from n3fit.data.splits import Split, split_modes, split_points

__all__ = [
    "ALL",
    "Block",
    "Covariance",
    "Cuts",
    "Dataset",
    "DatasetInfo",
    "Eigenmodes",
    "ModeBlock",
    "Split",
    "TheorySpec",
    "UnknownDataset",
    "covariance",
    "eigenmodes",
    "find_dataset",
    "load_dataset",
    "package_folder",
    "pseudodata",
    "replica_seed",
    "split_modes",
    "split_points",
]
