"""The real openml client, against a replay of recorded replies."""

import hashlib
import re

import openml
import pytest

from support.servers import QuietHandler, serving
from tabgate.core.settings import Settings
from tabgate.data.loading import TableLoader
from tabgate.data.sources.catalog import register_dataset
from tabgate.data.splits.shots import draw_shots
from tabgate.data.splits.train_test import SPLITS, split_table
from tabgate.errors import DataUnavailable
from tabgate.prompts.default_prompt import row_prompts

RECORDINGS = {
    "/api/v1/xml/task/1882": "task_1882.xml",
    "/api_splits/get/1882/Task_1882_splits.arff": "task_1882_splits.arff",
    "/data/download/1666876/phpFsFYVN": "download_2.arff",
    "/data/v1/download/52350/breast-w.arff": "download_15.arff",
    **{
        f"/api/v1/xml/{part.replace('_', '/')}/{number}": f"{part}_{number}.xml"
        for part in ("data", "data_features", "data_qualities")
        for number in (2, 15)
    },
}


@pytest.fixture
def replay(shared, tmp_path, monkeypatch):
    class Replay(QuietHandler):
        def do_GET(self):
            path = re.sub("/+", "/", self.path.partition("?")[0])
            self.server.requests.append(path)
            if self.server.down or path not in RECORDINGS:
                return self.send(502, b"Bad Gateway")
            body = (shared / "openml_rest" / RECORDINGS[path]).read_bytes()
            if RECORDINGS[path].endswith(".xml"):
                body = re.sub(rb"(url>\s*)https?://[^/<]+", rb"\1" + self.server.url.encode(), body)
            return self.send(200, self.server.changed(path, body))

    with serving(Replay) as server:
        server.requests, server.down = [], False
        server.changed = lambda path, body: body
        monkeypatch.delenv("TABGATE_OFFLINE")
        monkeypatch.setenv("OPENML_SKIP_PARQUET", "true")
        monkeypatch.setattr(openml.config, "server", f"{server.url}/api/v1/xml")
        monkeypatch.setattr(openml.config, "_root_cache_directory", tmp_path / "openml")
        monkeypatch.setattr(openml.config, "connection_n_retries", 1)
        yield server


def prompts(table):
    train, test = split_table(table)
    examples, _ = draw_shots(train, table.description, 8, 864)
    return row_prompts(table.description, examples, test.features, "feat_val")


@pytest.mark.needs_studies("llmtabbench")
def test_cancer_is_the_same_from_openml_as_from_its_file(replay, tables):
    downloaded, local = TableLoader(Settings()).load("cancer"), tables.load("cancer")
    assert (downloaded.origin, local.origin) == ("openml:15", "cancer.arff")
    assert downloaded.fingerprint == local.fingerprint
    assert prompts(downloaded) == prompts(local)


def test_a_data_folder_comes_before_any_download(replay, tables):
    register_dataset("cancer", source="openml:15", target="Class", repeats="keep")
    tables.load("cancer")
    assert replay.requests == []


def test_a_task_brings_its_own_folds(replay):
    table = TableLoader(Settings()).load("openml-task:1882")
    train, test = split_table(table)
    _, expected = openml.tasks.get_task(1882).get_train_test_split_indices(repeat=0, fold=0)
    assert (len(train), len(test), len(table.folds)) == (808, 90, 100)
    assert test.features.index.tolist() == expected.tolist()
    assert SPLITS["own"].method(table) == "the task's own folds"
    assert len(table.description.classes) == 5


def test_a_learning_curve_task_trains_on_its_largest_sample(replay):
    def with_samples(path, body):
        if b"@attribute fold" not in body.lower():
            return body
        head, _, lines = body.decode().partition("@data")
        lines = lines.split()
        small = [f"{line},0" for number, line in enumerate(lines) if line.startswith("TEST") or number % 10 == 0]
        return "\n".join(
            [f"{head}@attribute sample numeric", "@data", *small, *(f"{line},1" for line in lines)]
        ).encode()

    replay.changed = with_samples
    train, test = split_table(TableLoader(Settings()).load("openml-task:1882"))
    assert openml.tasks.get_task(1882).get_split_dimensions() == (10, 10, 2)
    assert (len(train), len(test)) == (808, 90)


def test_a_downloaded_table_opens_offline(replay, monkeypatch):
    register_dataset("anneal", source="openml:2", repeats="keep")
    first = TableLoader(Settings()).load("anneal")
    replay.requests.clear()
    monkeypatch.setenv("TABGATE_OFFLINE", "1")
    assert TableLoader(Settings()).load("anneal").fingerprint == first.fingerprint
    assert replay.requests == []


def test_an_outage_is_tried_once_per_run_by_all_its_workers(replay):
    register_dataset("cancer", source="openml:15", target="Class", repeats="keep")
    replay.down = True
    for worker in (TableLoader(Settings(), "run"), TableLoader(Settings(), "run")):
        for _ in range(2):
            with pytest.raises(DataUnavailable, match=r"OpenML did not deliver openml:15.*put cancer\.csv"):
                worker.load("cancer")
    assert len(replay.requests) == 1
    replay.down = False
    assert TableLoader(Settings(), "next run").load("cancer").origin == "openml:15"


def test_no_connection_is_one_line(replay):
    register_dataset("cancer", source="openml:15", target="Class", repeats="keep")
    replay.shutdown()
    replay.server_close()
    with pytest.raises(DataUnavailable, match=r"^no data for cancer: OpenML cannot be reached; put [^\n]*$"):
        TableLoader(Settings()).load("cancer")


SPARSE = b"""@relation sparse
@attribute size numeric
@attribute colour {red,blue}
@attribute Class {no,yes}
@data
{0 1.5,2 yes}
{1 blue}
"""


def test_a_sparse_table_with_a_nominal_column_is_read(replay):
    def as_sparse(path, body):
        if path.endswith(".arff"):
            return SPARSE
        body = re.sub(rb"(?<=<oml:format>)\w+", b"Sparse_ARFF", body)
        return re.sub(rb"(?<=<oml:md5_checksum>)\w+", hashlib.md5(SPARSE).hexdigest().encode(), body)

    replay.changed = as_sparse
    table = TableLoader(Settings()).load("openml:15")
    assert table.features.to_numpy().tolist() == [[1.5, "red"], [0, "blue"]]
    assert table.target.tolist() == [1, 0]
