"""A result store that is cut short or corrupt gets one line from every command."""

import gc
import sqlite3
import sys
from contextlib import closing

import pytest

import tabgate
from tabgate.cli import main


def cut_short(store, lost):
    store.write_bytes(store.read_bytes()[:-lost])


def change(store, statement):
    with closing(sqlite3.connect(store)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("damage", "how"),
    [
        (cut_short, 3000),
        (cut_short, 9000),
        (change, "UPDATE results SET summary = substr(summary, 1, 90) WHERE rowid = 2"),
        (change, "UPDATE results SET arrays = substr(arrays, 1, 90) WHERE rowid = 2"),
    ],
)
def test_the_message_names_the_store_and_no_traceback_follows(folder, capsys, monkeypatch, damage, how):
    tabgate.run("iris", "logreg-plain", shots=[6, 9], seed=[1, 2], folder="cut", progress=False)
    damage(folder / "cut/results.sqlite", how)
    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)
    for command in (["report", "--dir=cut"], ["compare", "cut", "cut"], ["merge", "cut"]):
        assert main(command) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert "cut/results.sqlite" in line
        assert "damaged" in line
    gc.collect()
    assert ignored == []
