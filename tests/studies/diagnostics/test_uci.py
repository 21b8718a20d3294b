"""The real ucimlrepo client, against a loopback server in the form of UCI's API."""

import json

import pytest

from support.servers import QuietHandler, serving
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.errors import DataUnavailable


@pytest.fixture
def uci(shared, monkeypatch):
    header, rows = (shared / "data/parkinsons.csv").read_text().split("\n", 1)
    # UCI's names have no units, so two pairs of them are alike.
    names = [name.partition("(")[0] for name in header.strip().split(",")]
    roles = {"name": "ID", "status": "Target"}

    class Uci(QuietHandler):
        def do_GET(self):
            if self.path == "/data.csv":
                return self.send(200, f"{','.join(names)}\n{rows}".encode())
            variables = [{"name": name, "role": roles.get(name, "Feature")} for name in names]
            data = {
                "uci_id": 174,
                "name": "Parkinsons",
                "data_url": f"{self.server.url}/data.csv",
                "variables": variables,
            }
            about = {"status": 200, "data": data | {"additional_info": None, "intro_paper": None}}
            return self.send(200 if self.path == "/api?id=174" else 502, json.dumps(about).encode())

    with serving(Uci) as server:
        monkeypatch.delenv("TABGATE_OFFLINE")
        monkeypatch.setattr("ucimlrepo.fetch.API_BASE_URL", f"{server.url}/api")
        yield server


def test_a_table_is_the_same_from_uci_as_from_its_file_and_is_kept(uci, tables):
    assert TableLoader(Settings()).load("parkinsons").fingerprint == tables.load("parkinsons").fingerprint
    assert TableLoader(Settings(), offline=True).load("parkinsons").origin == "uci:174"


def test_an_outage_is_one_line(uci):
    with pytest.raises(DataUnavailable, match="no data for glass: UCI cannot be reached"):
        TableLoader(Settings()).load("glass")
