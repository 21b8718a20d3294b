"""Writing the reports beside the store."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock

from tabgate.core.settings import ReportStyle, Thresholds
from tabgate.core.storage import explained, replacing, write_atomically
from tabgate.reports.contents import Contents, contents_of
from tabgate.reports.entries import kinds_of_models
from tabgate.reports.figures import drawing, renderings
from tabgate.reports.frames import as_csv, results_frame, write_predictions
from tabgate.reports.html import html_report
from tabgate.reports.latex import latex_document, latex_table
from tabgate.reports.markdown import markdown_report, markdown_table
from tabgate.reports.section import Section
from tabgate.reports.style import styled
from tabgate.store.results import Store, Stored

NO_VALUES = "no-values"
FOLDERS = ("tables", "figures")
# Names the files of the latest report. Only those are ever removed, once their results are gone.
WRITTEN = ".written"
OBJECTS_BETWEEN_COLLECTIONS = 2_000_000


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
def write_reports(
    store: Store, limits: Thresholds, flipped: bool = False, style: ReportStyle | None = None, with_values: bool = True
) -> list[Path]:
    """Returns the main paths. With `flipped`, LLMTabBench's max(AUC, 1 - AUC) stands beside each AUC of its tables.

    Without the tables' values, the files go in a folder of their own, which can be sent on whole.
    """
    folder = store.folder if with_values else store.folder / NO_VALUES
    with explained("write", folder), FileLock(store.folder / ".reports.lock"):
        stored = Stored(store)
        with styled(style or ReportStyle(), kinds_of_models(stored.records)), drawing():
            contents = contents_of(stored, limits, flipped, with_values)
            files, main = _files(contents, flipped)
        _remove_stale(folder, set(files))
        for name, data in (files | main).items():
            write_atomically(folder / name, data)
        paths = [folder / name for name in main]
        if with_values and stored.records:
            paths.append(folder / "predictions.parquet")
            with replacing(paths[-1]) as scratch:
                write_predictions(scratch, stored)
    return [*paths, *(folder / own for own in FOLDERS if any(name.startswith(own) for name in files))]


def _files(contents: Contents, flipped: bool) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The tables and figures, and the main files."""
    tabled = [section for section in contents.sections if section.lines]
    files = {name: data for section in tabled for name, data in table_files(section).items()}
    if tabled:
        files["tables/all.tex"] = latex_document(tabled).encode()
    figures = {section.name: renderings(section.figure) for section in contents.sections if section.figure}
    files |= {f"figures/{name}.{kind}": data for name, kinds in figures.items() for kind, data in kinds.items()}
    main = {
        "report.html": html_report(contents, {name: kinds["png"] for name, kinds in figures.items()}),
        "report.md": markdown_report(contents),
    }
    if contents.stored.records:
        main["results.csv"] = as_csv(results_frame(contents.stored.records, flipped, contents.verdicts))
    return files, {name: text.encode() for name, text in main.items()}


def _remove_stale(folder: Path, names: set[str]) -> None:
    listing = folder / WRITTEN
    earlier = set(listing.read_text().split()) if listing.exists() else set()
    for path in (path for own in FOLDERS for path in folder.glob(f"{own}/*")):
        if path.relative_to(folder).as_posix() in earlier - names:
            path.unlink()
    write_atomically(listing, "\n".join(sorted(names)).encode())
