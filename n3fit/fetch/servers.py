"""Which servers are asked for a resource, and asking them in turn until one delivers it."""

import hashlib
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_args
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, HttpUrl, ValidationError
from requests.utils import urldefragauth

from n3fit.errors import InputError, suggestion
from n3fit.fetch.resource import Kind, Resource
from n3fit.fetch.transfer import Absent, BadArchive, Downloader, ServerError, Unreachable
from n3fit.resources import find_profile
from n3fit.yaml_files import bad_keys, read_mapping

log = logging.getLogger(__name__)

_NIKHEF, _CERN = "https://nnpdf.nikhef.nl/nnpdf", "https://nnpdf.web.cern.ch/nnpdf"
#: The endings that are tried on a server without an index.
_USUAL = {"theory": (".tgz", ".tar.gz", ".tar"), "operator": (".tar",)}
_PACKED = (".tgz", ".tar.gz", ".tar", ".tar.bz2", ".tar.xz")


class NotOffered(InputError):
    """None of the servers that answered has the resource."""


@dataclass(frozen=True)
class Server:
    """A folder on the web. Its `url` ends in a slash, and `index` names its list of files."""

    url: str
    index: str | None = None

    def addresses(self, resource: Resource, downloader: Downloader) -> list[str]:
        """Return where the resource's archive may be."""
        if not self.index:
            usual = _USUAL.get(resource.kind, (".tar.gz",))
            return [self.url + resource.stem + ending for ending in usual]
        # An index only chooses among names made here, so its text never enters an address.
        listed = downloader.listing(self.url + quote(self.index))
        endings = _USUAL["operator"] if resource.kind == "operator" else _PACKED
        names = [resource.stem + ending for ending in endings if resource.stem + ending in listed]
        if not names:
            sets = [name.removesuffix(".tar.gz") for name in listed if isinstance(name, str)]
            hint = suggestion(resource.stem, sets) if resource.kind not in _USUAL else ""
            raise Absent(f"not in its index.{hint}" if hint else "not in its index")
        return [self.url + name for name in names]


def _folder_url(url: str) -> str:
    with suppress(ValidationError):
        if "?" not in url and "#" not in url:
            return str(HttpUrl(url)).removesuffix("/") + "/"
    raise ValueError(f"{url!r} is not a folder's address, such as https://example.org/pdfs/")


_Urls = tuple[Annotated[str, AfterValidator(_folder_url)], ...]


class _ServerProfile(BaseModel):
    """The keys of NNPDF's `nnprofile.yaml` that name servers."""

    theory_urls: _Urls = (f"{_NIKHEF}/theories/", f"{_CERN}/tables/", f"{_CERN}/tables_box/")
    theory_index: str = "theorydata.json"
    eko_urls: _Urls = (f"{_NIKHEF}/ekos/", f"{_CERN}/ekos/", f"{_CERN}/ekos_box/")
    eko_index: str = "ekodata.json"
    lhapdf_urls: _Urls = ("https://lhapdfsets.web.cern.ch/lhapdfsets/current/",)
    fit_urls: _Urls = ("https://data.nnpdf.science/fits/",)
    fit_index: str = "fitdata.json"
    nnpdf_pdfs_urls: _Urls = ("https://data.nnpdf.science/pdfs/",)
    nnpdf_pdfs_index: str = "pdfdata.json"
    hyperscan_urls: _Urls = ("https://data.nnpdf.science/hyperscans/",)
    hyperscan_index: str = "hyperscandata.json"


def choose_servers(mirrors: Sequence[str] = ()) -> dict[Kind, list[Server]]:
    """Return the servers in the order of asking: `mirrors` alone, or else the profile's."""
    if mirrors:
        try:
            chosen = [Server(_folder_url(url)) for url in mirrors]
        except ValueError as error:
            raise InputError(f"`mirrors=`: {error}") from None
        return dict.fromkeys(get_args(Kind), chosen)
    profile, path = _ServerProfile(), find_profile()
    if path:
        try:
            profile = _ServerProfile.model_validate(read_mapping(path))
        except ValidationError as error:
            raise bad_keys(path, error) from None
    fits = _last_first(profile.fit_urls, profile.fit_index)
    return {
        "theory": _last_first(profile.theory_urls, profile.theory_index),
        "operator": _last_first(profile.eko_urls, profile.eko_index),
        "pdf": [
            *(Server(url) for url in profile.lhapdf_urls),
            *fits,
            *_last_first(profile.nnpdf_pdfs_urls, profile.nnpdf_pdfs_index),
        ],
        "fit": fits,
        "scan": _last_first(profile.hyperscan_urls, profile.hyperscan_index),
    }


def _last_first(urls: Sequence[str], index: str) -> list[Server]:
    """NNPDF takes an item from the last server that lists it, and their copies may differ."""
    return [Server(url, index) for url in reversed(urls)]


def obtain(resource: Resource, servers: list[Server], downloader: Downloader, work: Path) -> Path:
    """Return the resource, ready to be moved out of `work`, from the first server that has it."""
    if not servers:
        raise NotOffered(f"{resource} has no server in the profile. List one, or use `mirrors=`.")
    kinds, lines = set(), ""
    for server in servers:
        try:
            for url in server.addresses(resource, downloader):
                with suppress(Absent):
                    return _from_address(resource, url, downloader, work)
            raise Absent("not found")
        except ServerError as error:
            kinds.add(type(error))
            lines += f"\n    {urldefragauth(server.url)}: {error}"
    if Absent in kinds and kinds <= {Absent, Unreachable}:
        raise NotOffered(
            f"{resource} is on no server that answered. Check its name, or use `mirrors=`.{lines}"
        )
    raise InputError(f"{resource} could not be fetched. Try again later, or use `mirrors=`.{lines}")


def _from_address(resource: Resource, url: str, downloader: Downloader, work: Path) -> Path:
    # Each address has its own file: one mirror's bytes cannot continue another's.
    part = work / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.part"
    scratch = work / "unpacked"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a fetch that was killed
    try:
        log.info("%s %s", "Resuming" if part.exists() else "Trying", urldefragauth(url))
        downloader.download(url, part)
        log.info("Checking the archive.")
        scratch.mkdir()
        return resource.prepare(part, scratch)
    except BaseException as error:
        shutil.rmtree(scratch, ignore_errors=True)
        if isinstance(error, BadArchive):
            part.unlink(missing_ok=True)
        raise
