"""Writes all report files into the folder of the result store."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from filelock import FileLock

from tabgate.core.settings import GateSettings, ReportStyle
from tabgate.core.storage import atomic_write_path, storage_errors, write_atomically
from tabgate.reports.aggregate.entries import language_model_flags
from tabgate.reports.contents import ReportContents, build_contents
from tabgate.reports.figures import figure_style, render_figure
from tabgate.reports.render.html import html_report
from tabgate.reports.render.latex import latex_document, latex_table
from tabgate.reports.render.markdown import markdown_report, markdown_table
from tabgate.reports.render.result_files import results_frame, to_safe_csv, write_predictions
from tabgate.reports.section import Section
from tabgate.reports.stale_files import NO_VALUES
from tabgate.reports.style import report_style
from tabgate.results.reader import ResultReader
from tabgate.results.store import ResultStore

FOLDERS = ("tables", "figures")
# Names the files of the latest report. Only those are ever removed, once their results are gone.
WRITTEN = ".written"
OBJECTS_BETWEEN_COLLECTIONS = 2_000_000


def table_files(section: Section) -> dict[str, bytes]:
    texts = {"md": markdown_table(section), "tex": latex_table(section)}
    texts |= {"csv": to_safe_csv(pd.DataFrame(section.complete))} if section.complete else {}
    return {f"tables/{section.name}.{kind}": text.encode() for kind, text in texts.items()}


@contextmanager
def _infrequent_gc() -> Iterator[None]:
    """Run the garbage collector rarely. A report keeps every record, and scanning them would take an eighth longer."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_infrequent_gc()
def write_reports(
    store: ResultStore,
    limits: GateSettings,
    flipped: bool = False,
    style: ReportStyle | None = None,
    with_values: bool = True,
) -> list[Path]:
    """Write the reports, and return the main paths.

    With `flipped`, max(AUC, 1 - AUC) is shown beside each AUC. Without `with_values`, the files hold no value of any
    table, and go into a folder of their own that can be shared.
    """
    folder = store.folder if with_values else store.folder / NO_VALUES
    with storage_errors("write", folder), FileLock(store.folder / ".reports.lock"):
        stored = ResultReader(store)
        with report_style(style or ReportStyle(), language_model_flags(stored.records)), figure_style():
            contents = build_contents(stored, limits, flipped, with_values)
            files, main = _files(contents, flipped)
        _remove_stale(folder, set(files))
        for name, data in (files | main).items():
            write_atomically(folder / name, data)
        paths = [folder / name for name in main]
        if with_values and stored.records:
            paths.append(folder / "predictions.parquet")
            with atomic_write_path(paths[-1]) as scratch:
                write_predictions(scratch, stored)
    return [*paths, *(folder / own for own in FOLDERS if any(name.startswith(own) for name in files))]


def _files(contents: ReportContents, flipped: bool) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """The tables and figures, and the main files."""
    tabled = [section for section in contents.sections if section.lines]
    files = {name: data for section in tabled for name, data in table_files(section).items()}
    if tabled:
        files["tables/all.tex"] = latex_document(tabled).encode()
    figures = {section.name: render_figure(section.figure) for section in contents.sections if section.figure}
    files |= {f"figures/{name}.{kind}": data for name, kinds in figures.items() for kind, data in kinds.items()}
    main = {
        "report.html": html_report(contents, {name: kinds["png"] for name, kinds in figures.items()}),
        "report.md": markdown_report(contents),
    }
    if contents.stored.records:
        main["results.csv"] = to_safe_csv(results_frame(contents.stored.records, flipped, contents.verdicts))
    return files, {name: text.encode() for name, text in main.items()}


def _remove_stale(folder: Path, names: set[str]) -> None:
    listing = folder / WRITTEN
    earlier = set(listing.read_text().split()) if listing.exists() else set()
    for path in (path for own in FOLDERS for path in folder.glob(f"{own}/*")):
        if path.relative_to(folder).as_posix() in earlier - names:
            path.unlink()
    write_atomically(listing, "\n".join(sorted(names)).encode())
