import hashlib

import pytest

from support.servers import QuietHandler, serving
from tabgate import register_dataset
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.errors import DataError, DataUnavailable

CONTENT = b"x,label\n1,0\n2,1\n"


@pytest.fixture
def host(monkeypatch):
    class Host(QuietHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send(*self.server.answer)

    monkeypatch.delenv("TABGATE_OFFLINE")
    with serving(Host) as server:
        server.requests, server.answer = 0, (200, CONTENT)
        register_dataset("far", source=f"{server.url}/far.csv", sha256=hashlib.sha256(CONTENT).hexdigest())
        yield server


def load():
    return TableLoader(Settings()).load("far")


def test_a_file_is_downloaded_once_and_then_serves_offline(host, monkeypatch):
    assert load().features.x.tolist() == [1, 2]
    monkeypatch.setenv("TABGATE_OFFLINE", "1")
    assert (load().target.tolist(), host.requests) == ([0, 1], 1)


def test_other_bytes_and_an_outage_are_told_apart_and_nothing_is_kept(host, monkeypatch):
    host.answer = 200, CONTENT + b"3,1\n"
    with pytest.raises(DataError, match="does not have the declared SHA-256"):
        load()
    host.answer = 503, b""
    with pytest.raises(DataUnavailable, match="its download failed"):
        load()
    monkeypatch.setenv("TABGATE_OFFLINE", "1")
    with pytest.raises(DataUnavailable, match="TABGATE_OFFLINE"):
        load()
    assert host.requests == 2
