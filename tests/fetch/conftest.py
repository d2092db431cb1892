import os
import socket
import threading

import pytest
import yaml

from tests.fetch.web import Web


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The user's data folder, which does not exist yet."""
    monkeypatch.setattr("platformdirs.user_data_path", lambda name: tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


@pytest.fixture(autouse=True)
def web(root, tmp_path, monkeypatch):
    """The only server that can be reached. The profile lists its folders for every resource."""
    server = Web()
    thread = threading.Thread(target=server.serve_forever, args=(0.002,))
    thread.start()

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETRC", str(tmp_path / "no_netrc"))
    resolve = socket.getaddrinfo

    def only_ours(host, port, *rest, **options):
        if (host, port) != server.server_address:
            pytest.fail(f"{host}:{port} is not the test's server")
        return resolve(host, port, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)

    folders = {
        "theory_urls": ["a", "b", "c"],
        "eko_urls": ["ekos"],
        "lhapdf_urls": ["lhapdf"],
        "hyperscan_urls": ["scans"],
        "fit_urls": ["fits"],
        "nnpdf_pdfs_urls": ["pdfs"],
    }
    profile = {key: [f"{server.url}/{name}" for name in names] for key, names in folders.items()}
    (tmp_path / "profile.yaml").write_text(yaml.safe_dump(profile))
    monkeypatch.setenv("NNPDF_PROFILE_PATH", str(tmp_path / "profile.yaml"))

    yield server
    server.go.set()
    server.shutdown()
    server.server_close()
    thread.join()
