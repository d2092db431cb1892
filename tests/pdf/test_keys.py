"""The keys of a set, and the checksums that notice damage to the files that we write."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from n3fit import open_pdf
from n3fit.constrain import convert
from n3fit.errors import InputError
from n3fit.pdf.keys import parse_keys
from n3fit.pdf.lhagrid import check_member, info_path, info_text, member_path, read_info
from n3fit.pdf.member import find_member
from tests.pdf.layouts import write_set


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (b"K:", None), (b"K:\t3", 3), (b"K: 031", 31), (b"K: 1e-9", 1e-9), (b"K: no", "no"),
        (b"K: 1\nK: 2", 2), (b"K: a # b", "a"), (b'K: "a\nb"', "a b"), (b"K: [1,\n2]", [1, 2]),
        (b"K: 1\n--- \nK: 2", 1), (b"K: 1\n...\nK: 2", 1), (b"K: a --- b", "a --- b"),
        (b"K: M\xfcller", "Müller"), (b"\xef\xbb\xbfK: 1\r\n", 1), (b"K: a\x07b", "a b"),
        (b"K: 1\nthe end\n", 1), (b"K: 1\nL:2", 1), (b'K: 1\nL: "open', 1),
        (b"K: 2020-13-45", "2020-13-45"),
    ],
)  # fmt: skip
def test_what_lhapdfs_parser_takes_is_read(text, value):
    assert parse_keys(Path("set.info"), text) == {"K": value}


def test_keys_are_written_as_they_were_read(tmp_path):
    keys = {"Reference": "2109.02650", "SetIndex": None, "AlphaS_Qs": [1e-9, 2], "N3fitA": ["007"]}
    (path := tmp_path / "set.info").write_text(info_text(keys | {"N3fitChecksum": "stale"}))
    assert read_info(path) == keys
    assert len(path.read_text().splitlines()) == 5


@pytest.fixture
def written(tmp_path, no_pages):
    info = {"ForcePositive": 1, "ErrorType": "symmhessian"}
    old = write_set(tmp_path / "old", 2, info, x=[1e-3, 0.1, 0.5, 1], ids=[3, 21])
    return convert(old, "new", replicas=5).folder


def numbers(folder):
    member = find_member(folder, 1)
    return member.xfxQ(21, 0.02, 3), member.xfxQ(3, 0.9, 200), member.alphasQ(7)


@pytest.mark.parametrize("name", ["new.info", "new_0001.dat"])
def test_damage_gives_the_right_result_or_names_the_file_and_the_remedy(written, name):
    def result():
        info = read_info(written)
        editable = ("SetDesc", "SetIndex", "DataVersion")
        return numbers(written), [info.get(key) for key in keys if key not in editable]

    path, keys, rng = written / name, read_info(written), np.random.default_rng(1)
    whole, expected = path.read_bytes(), result()
    # Every byte of the checksum's line and around it, and some of the others.
    start = whole.index(b"N3fitChecksum")
    places = [*range(max(start - 3, 0), start + 36), *rng.integers(len(whole), size=90)]
    versions = [whole[:n] for n in [*places[::3], whole.rfind(b"---\n", 0, -9) + 4]]
    for n in places:
        for byte in (rng.integers(256), rng.choice(list(b"0123456789 \n#'-"))):
            versions.append(whole[:n] + bytes([byte]) + whole[n + 1 :])
    messages = []
    for version in versions:
        path.write_bytes(version)
        try:
            assert result() == expected, version
        except InputError as error:
            messages.append(str(error))
    assert all(name in message and "the set again" in message for message in messages)
    assert len(messages) > len(versions) / 2


def test_a_set_may_be_described_reformatted_and_renamed(written):
    expected, folder = numbers(written), written.rename("renamed")
    for path in list(folder.glob("new*")):
        text = path.read_bytes().replace(b"Format:", b"MemDesc: mine # sic\nFormat:", 1)
        path.with_name(path.name.replace("new", "renamed")).write_bytes(
            text.replace(b"\n", b"\r\n")
        )
    keys = yaml.safe_load(info_path(folder).read_bytes())
    edits = {"SetDesc": "Mine", "SetIndex": 9, "Authors": "Me", "Reference": "x", "Note": "y"}
    info_path(folder).write_text(yaml.safe_dump(keys | edits))
    assert numbers(folder) == expected


def test_a_file_that_is_changed_on_purpose_is_read_without_its_checksum(written):
    path = member_path(written, 2)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*lines[:-2], "1 1\n", "---\n"]))
    with pytest.raises(InputError, match=r"new_0002\.dat.*delete its line `N3fitChecksum`"):
        check_member(path)
    path.write_text(path.read_text().replace(lines[2], ""))
    assert open_pdf(written).xf("g", 1, 300).members[1] == pytest.approx(1)


def test_a_later_format_asks_for_an_upgrade(written):
    info_path(written).write_text(info_text(read_info(written) | {"N3fitFormatVersion": 3}))
    with pytest.raises(InputError, match="Upgrade"):
        open_pdf(written)
