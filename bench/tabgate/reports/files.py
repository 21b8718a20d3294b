"""Writing the reports beside the store."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock

from tabgate.core.settings import Thresholds
from tabgate.core.storage import explained, replacing, write_atomically
from tabgate.reports.contents import contents_of
from tabgate.reports.figures import drawing, renderings
from tabgate.reports.frames import as_csv, results_frame, write_predictions
from tabgate.reports.html import html_report
from tabgate.reports.latex import latex_document, latex_table
from tabgate.reports.markdown import markdown_report, markdown_table
from tabgate.reports.section import Section
from tabgate.store.results import Store, Stored

FOLDERS = ("tables", "figures")
# Names the files of the latest report. Only those are ever removed, once their results are gone.
WRITTEN = ".written"
OBJECTS_BETWEEN_COLLECTIONS = 200_000


def table_files(section: Section) -> dict[str, bytes]:
    texts = {"md": markdown_table(section), "tex": latex_table(section)}
    texts |= {"csv": as_csv(pd.DataFrame(section.complete))} if section.complete else {}
    return {f"tables/{section.name}.{kind}": text.encode() for kind, text in texts.items()}


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Reports keep every record until they end. Searching those for garbage would take an eighth of the time."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_rarely()
def write_reports(store: Store, limits: Thresholds, flipped: bool = False) -> list[Path]:
    """Returns the main paths. With `flipped`, LLMTabBench's max(AUC, 1 - AUC) stands beside each AUC of its tables."""
    with explained("write", store.folder), FileLock(store.folder / ".reports.lock"), drawing():
        contents = contents_of(Stored(store), limits, flipped)
        tabled = [section for section in contents.sections if section.lines]
        files = {name: data for section in tabled for name, data in table_files(section).items()}
        files |= {"tables/all.tex": latex_document(tabled).encode()} if tabled else {}
        figures = {section.name: renderings(section.figure) for section in contents.sections if section.figure}
        files |= {f"figures/{name}.{kind}": data for name, kinds in figures.items() for kind, data in kinds.items()}
        main = {
            "report.html": html_report(contents, {name: kinds["png"] for name, kinds in figures.items()}),
            "report.md": markdown_report(contents),
            "results.csv": as_csv(results_frame(contents.stored.records, flipped, contents.verdicts)),
        }
        _remove_stale(store.folder, set(files))
        for name, data in (files | {name: text.encode() for name, text in main.items()}).items():
            write_atomically(store.folder / name, data)
        with replacing(store.folder / "predictions.parquet") as scratch:
            write_predictions(scratch, contents.stored)
    folders = [folder for folder in FOLDERS if any(name.startswith(folder) for name in files)]
    return [store.folder / name for name in (*main, "predictions.parquet", *folders)]


def _remove_stale(folder: Path, names: set[str]) -> None:
    listing = folder / WRITTEN
    earlier = set(listing.read_text().split()) if listing.exists() else set()
    for path in (path for own in FOLDERS for path in folder.glob(f"{own}/*")):
        if path.relative_to(folder).as_posix() in earlier - names:
            path.unlink()
    write_atomically(listing, "\n".join(sorted(names)).encode())
