import doctest
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from skepi import SkepiError, datasets
from skepi.datasets import fetch_chicago, fetch_london, source

CSV = {
    "fetch_korea": "korea_cities",
    "fetch_chicago": "chicago_nmmaps",
    "fetch_london": "london_1993_2006",
    "fetch_england_wales": "england_wales",
    "fetch_asthma": "asthma_snps",
}
CHICAGO = "/gasparrini/dlnm/18ed5d047b0be41c05fc414d2640b12994b53d73/data/chicagoNMMAPS.rda"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """An empty cache, and downloads sent to a loopback port where nothing listens."""
    monkeypatch.setenv("SKEPI_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(source, "HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


@pytest.fixture
def upstream(shared):
    return shared / "data" / "upstream"


@pytest.fixture
def served(offline, monkeypatch):
    """The files of a loopback server, by path."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(source, "HOST", f"http://127.0.0.1:{server.server_port}")
        yield files
        server.shutdown()


@pytest.mark.parametrize("name", CSV)
def test_frames_equal_the_csv_copies(name, upstream, real_data):
    data, expected = getattr(datasets, name)(data_home=upstream), real_data(CSV[name])
    if "date" in expected:
        assert data.frame.date.dtype.kind == "M"
        data.frame["date"] = data.frame.date.dt.strftime("%Y-%m-%d")
    text = {column: expected[column].dtype for column in data.frame.select_dtypes("category")}
    pd.testing.assert_frame_equal(data.frame.astype(text), expected, rtol=1e-12)
    described = set(re.findall(r"\w+", data.DESCR))
    assert [c for c in expected if c not in described and not c.startswith("rs")] == []
    assert f"{len(expected):,} rows" in data.DESCR


@pytest.mark.parametrize("name", CSV)
def test_docstring_examples_run_from_skepi_data(name, upstream, monkeypatch):
    monkeypatch.setenv("SKEPI_DATA", str(upstream))
    text = getattr(datasets, name).__doc__.replace("# doctest: +SKIP", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 2)


def test_one_download_fills_the_cache(served, upstream, tmp_path):
    served[CHICAGO] = (upstream / "chicagoNMMAPS.rda").read_bytes()
    first = fetch_chicago().frame
    assert (tmp_path / "cache" / "chicagoNMMAPS.rda").read_bytes() == served.pop(CHICAGO)
    pd.testing.assert_frame_equal(fetch_chicago().frame, first)


def test_offline_says_what_to_get_and_where_to_put_it(tmp_path):
    with pytest.raises(SkepiError) as error:
        fetch_chicago()
    assert f"Get {source.HOST}{CHICAGO}" in str(error.value)
    assert f"save it as {tmp_path / 'cache' / 'chicagoNMMAPS.rda'}" in str(error.value)


def test_a_file_that_is_gone(served):
    with pytest.raises(SkepiError, match=r"Could not download.*404"):
        fetch_chicago()


def test_a_wrong_download_is_not_kept(served, tmp_path):
    served[CHICAGO] = b"<html>Please sign in</html>"
    with pytest.raises(SkepiError, match="wrong checksum and was discarded"):
        fetch_chicago()
    assert list((tmp_path / "cache").iterdir()) == []


def test_another_file_of_the_same_name_is_left_alone(tmp_path):
    (tmp_path / "london.csv").write_text("my own data")
    with pytest.raises(SkepiError, match=r"london\.csv has the wrong checksum"):
        fetch_london(data_home=tmp_path)
    assert (tmp_path / "london.csv").read_text() == "my own data"


@pytest.mark.parametrize("module", ["pooch", "rdata"])
def test_a_missing_extra_says_how_to_install_it(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'{module}.*pip install "\.\[data\]"'):
        fetch_chicago()


def test_importing_needs_no_extra():
    code = "import sys; sys.modules.update(pooch=None, rdata=None); import skepi.datasets"
    subprocess.run([sys.executable, "-c", code], check=True)
