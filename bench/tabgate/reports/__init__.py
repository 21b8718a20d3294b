"""Reports over the result store."""

from collections.abc import Iterable
from pathlib import Path

from tabgate.gate.pooled import Pooled, Pools, takes_part
from tabgate.reports.families import family_lines, table_scores
from tabgate.reports.figures import as_png, complexity_figure
from tabgate.reports.frames import results_frame
from tabgate.reports.markdown import markdown_report
from tabgate.reports.predictions import write_predictions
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
    scores, figures = table_scores(summaries), {}
    if figure := complexity_figure(scores):
        figures["ROC-AUC against complexity"] = name = "figures/complexity.png"
        write_atomically(store.folder / name, as_png(figure))
    text = markdown_report(
        summaries, store.gaps(), pooled_over(store, summaries, limits), family_lines(scores), figures
    )
    write_atomically(report, text.encode())
    return [report, results, predictions, *(store.folder / name for name in figures.values())]
