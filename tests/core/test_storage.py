import subprocess
import sys

from tabgate.core.storage import atomic_write_path

WRITER = """
import os, pathlib, sys
from tabgate.core.storage import atomic_write_path

with atomic_write_path(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_text("text")
    if sys.argv[2] == "dies":
        os._exit(1)
"""


def test_a_killed_writers_scratch_file_goes_with_the_next_run_and_a_live_ones_stays(tmp_path):
    folder = tmp_path / "out"
    with atomic_write_path(folder / "live") as scratch:
        scratch.write_text("slowly")
        subprocess.run([sys.executable, "-c", WRITER, folder / "killed", "dies"], check=False)
        assert len(list(folder.glob(".*.tmp"))) == 2
        subprocess.run([sys.executable, "-c", WRITER, folder / "next", "ends"], check=True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"live": "slowly", "next": "text"}
