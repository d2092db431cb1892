"""Pseudodata and splits in the data basis, against NNPDF 4.1.5.

The expected numbers come from its runs on these datasets with `mcseed: 13`, `trvlseed: 11`,
`diagonal_basis: false` and `use_t0_sampling: false`.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from n3fit.data import covariance, pseudodata, replica_seed, split_points
from tests.data.builders import published


@pytest.fixture(scope="module")
def datasets():
    return [
        published("ATLAS_TTBAR_7TEV_TOT_X-SEC", "legacy_data", "legacy_theory"),
        published("DYE605_Z0_38P8GEV_DW_PXSEC", "legacy"),
        published("ATLAS_Z0_7TEV_36PB_ETA", "legacy", weight=2),
        published("HERA_CC_318GEV_EP-SIGMARED", "legacy"),
        published("ATLAS_WPWM_7TEV_36PB_ETA", "legacy"),
        published("NMC_NC_NOTFIXED_EM-F2", "legacy_dw"),
        published("LHCB_Z0_7TEV_DIELECTRON_Y"),
    ]


def by_dataset(values, datasets):
    return np.split(values, np.cumsum([len(each.kept) for each in datasets])[:-1])


def last_points(datasets, separate=False, resample=False):
    """Each dataset's last point in replica 1."""
    replica = pseudodata(
        datasets,
        covariance(datasets, multiplicative=not separate),
        replica_seed(13, 1),
        groups=[each.experiment for each in datasets],
        separate_multiplicative=separate,
        resample_negative=resample,
    )
    return [part[-1] for part in by_dataset(replica, datasets)]


def test_pseudodata(datasets):
    expected = [
        182.8536945,
        -37.39502012,
        64552.26295,
        0.01384957294,
        343408.5671,
        0.775608932,
        929.9484587,
    ]
    assert_allclose(last_points(datasets), expected, rtol=1e-8)
    # Only the group of DYE605 has a negative point, and only it is redrawn.
    expected[1] = 54.49361444
    assert_allclose(last_points(datasets, resample=True), expected, rtol=1e-8)


def test_separate_multiplicative(datasets):
    expected = [
        182.938938,
        -33.96578477,
        50428.89078,
        0.006864023149,
        323349.8108,
        0.775608932,
        550.7216006,
    ]
    assert_allclose(last_points(datasets, separate=True), expected, rtol=1e-8)
    redrawn = last_points(datasets[1:2], separate=True, resample=True)
    assert_allclose(redrawn, [22.93137321], rtol=1e-8)


@pytest.mark.parametrize(
    ("replica", "expected"),
    [(1, [1, 2166, 36, 423, 176, 15850, 0]), (2, [1, 2499, 36, 428, 201, 15808, 0])],
)
def test_split(datasets, replica, expected):
    """`expected` sums each dataset's training points, numbered from 1 before cuts."""
    fractions = [0.75, 0.5, 1, 0.6, 0.75, 0.75, 0.1]
    groups = [each.experiment for each in datasets]
    split = split_points(datasets, fractions, groups, replica_seed(11, replica))
    masks = by_dataset(split.training, datasets)
    assert [(d.kept[mask] + 1).sum() for d, mask in zip(datasets, masks, strict=True)] == expected
