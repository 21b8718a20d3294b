"""Pin a release: with its own code, write each kind of stored data and a description of its interface.

    mkdir build/COMMIT && git archive COMMIT | tar -x -C build/COMMIT
    PYTHONPATH=build/COMMIT/bench:build/COMMIT/harness:tests python tests/released/write.py COMMIT

The files of a release are written once, while it is the latest commit, and never again. The description of its
interface holds only what its manual shows.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import numpy as np

import tabgate
from support import released
from support.api import Scripted, completion, odds_of, scored, step
from support.servers import Server
from tabgate.data.raw_table import RawTable
from tabgate.data.sources.openml_uci import DownloadCache

RELEASE = Path(tabgate.__file__).parents[2]


def answer(request):
    prompt, odds = request["messages"][-1]["content"], odds_of(request)
    if "area" in prompt:
        return completion(f"{600 + 100 * odds:.0f}")
    if "wing" in prompt:
        return completion("1", [step("1", {"0": odds - 4, "1": -1.0, "2": -odds - 4})])
    return scored(request)


def serve():
    server = Server(("127.0.0.1", released.PORT), Scripted)
    pages = {"/birds.csv": released.as_csv(released.made_up_tables()["birds"])}
    vars(server).update(requests=[], headers=[], times=[], script=[], answer=answer, pages=pages, latency=0)
    vars(server).update(in_flight=0, most_in_flight=0, lock=threading.Lock())
    threading.Thread(target=server.serve_forever, daemon=True).start()


def keep_a_download(cache):
    folds = ((np.arange(30), np.arange(30, 45)), (np.arange(15, 45), np.arange(15)))
    table = RawTable(released.made_up_tables()["rents"], "openml:999999", "rent", ("floor",), folds)
    with mock.patch("tabgate.data.sources.openml_uci._from_openml", return_value=table):
        DownloadCache(cache, offline=False, run_id="pin").get("openml:999999")


def main(commit, project):
    out = Path(__file__).parent / commit
    out.mkdir()
    os.environ["TABGATE_CACHE_DIR"] = str(project / "cache")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(RELEASE / "bench"), str(RELEASE / "harness")])
    released.write_project(project)
    keep_a_download(project / "cache")
    serve()

    def run(*words):
        subprocess.run([sys.executable, *words], cwd=project, check=True)

    run("-m", "pytest", *released.MODELS, "--bench-update")
    run("-m", "pytest", *released.MODELS, "--bench-shard=1/1", "--bench-report")
    for layout in ("tables", "prompts"):
        words = [*released.EXPORT, f"--layout={layout}", "--out=exported"]
        run("-c", f"from tabgate.cli import main; raise SystemExit(main({words}))")

    passing = shutil.ignore_patterns(".*", "*.lock", "running")
    for name in ("golden", "cache", "exported"):
        shutil.copytree(project / name, out / name, ignore=passing)
    (out / "reports").mkdir()
    for name in ("results.sqlite", "results.csv", "predictions.parquet"):
        shutil.copy(project / "reports" / name, out / "reports")

    interface = released.public_names()
    interface["names"] |= released.command_options() | released.plugin_names(RELEASE, project)
    pages = [RELEASE / "README.md", *sorted(RELEASE.glob("docs/**/*.md"))]
    interface = released.only_documented(interface, "\n".join(page.read_text() for page in pages))
    (out / "interface.json").write_text(json.dumps(interface, indent=0) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
