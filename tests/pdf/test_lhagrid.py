import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from n3fit.flavours import PARTON_IDS
from n3fit.pdf.lhagrid import MemberFile
from tests.toy import read_partons


def test_rows_run_through_q_fastest_in_lhapdfs_flavour_order():
    xf = np.arange(2)[:, None, None] * 1000 + np.arange(2)[:, None] * 100 + np.array(PARTON_IDS)
    lines = MemberFile.from_partons(np.array([0.5, 1]), [(2, 4), (3, 4)], xf, 7).text().splitlines()
    assert lines.pop(3).startswith("N3fitChecksum: crc32-")
    assert lines[:7] == [
        "PdfType: replica", "FromMCReplica: 7", "Format: lhagrid1", "---",
        "5.000000e-01 1.000000e+00", "2.000000e+00 3.000000e+00",
        "22 -6 -5 -4 -3 -2 -1 21 1 2 3 4 5 6",
    ]  # fmt: skip
    assert [float(line.split()[0]) for line in lines[7:-1]] == [22, 1022, 122, 1122]


@given(st.lists(st.integers(2, 5), min_size=1, max_size=4), st.integers(0, 2**32))
def test_a_member_is_read_back(tmp_path_factory, sizes, seed):
    rng = np.random.default_rng(seed)
    scales = [(float(9 * nf + i), nf) for nf, size in enumerate(sizes, 3) for i in range(size)]
    xf = rng.normal(size=(len(scales), 3, 14)) * 10.0 ** rng.integers(-120, 9, size=14)
    path = tmp_path_factory.mktemp("member") / "set_0000.dat"
    member = MemberFile.from_partons(np.array([1e-9, 0.25, 1.0]), scales, xf, None)
    path.write_text(member.text())
    found_nodes, found = read_partons(path)
    assert found_nodes == member.subgrids
    assert [len(subgrid.q) for subgrid in found_nodes] == sizes
    np.testing.assert_allclose(found, xf, rtol=1e-8)
