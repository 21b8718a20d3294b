"""Reports over the result store."""

from collections.abc import Iterable
from pathlib import Path

from tabgate.gate.pooled import Pooled, Pools, takes_part
from tabgate.reports.figures import as_png
from tabgate.reports.frames import results_frame
from tabgate.reports.markdown import figure_path, markdown_report
from tabgate.reports.predictions import write_predictions
from tabgate.reports.sections import sections
from tabgate.settings import Thresholds
from tabgate.storage import replacing, write_atomically
from tabgate.store import Store, Summary

__all__ = ["pooled_over", "write_reports"]


def pooled_over(store: Store, summaries: Iterable[Summary], limits: Thresholds) -> list[Pooled]:
    return Pools(store.entries(filter(takes_part, summaries))).judge(limits)


def write_reports(store: Store, limits: Thresholds) -> list[Path]:
    """Write each report beside the store, and return their paths."""
    summaries = store.summaries()
    results, predictions, report = (store.folder / name for name in ("results.csv", "predictions.parquet", "report.md"))
    write_atomically(results, results_frame(summaries).to_csv(index=False).encode())
    with replacing(predictions) as scratch:
        write_predictions(scratch, store.results())
    parts = sections(summaries)
    figures = {store.folder / figure_path(part): part.figure for part in parts if part.figure}
    for path, figure in figures.items():
        write_atomically(path, as_png(figure))
    pooled = pooled_over(store, summaries, limits)
    write_atomically(report, markdown_report(summaries, store.gaps(), pooled, parts).encode())
    return [report, results, predictions, *[store.folder / "figures"] * bool(figures)]
