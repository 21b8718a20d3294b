"""Renders the comparison of a champion and a challenger: for the terminal, as Markdown, and as a page."""

from pathlib import Path

from tabulate import tabulate

from tabgate.core.formatting import escape_control_characters
from tabgate.core.storage import storage_errors, write_atomically
from tabgate.gate.challenge import DO_NOT_SHIP, SHIP
from tabgate.reports.chapters.challenge import ChallengeReport
from tabgate.reports.figures import figure_style, render_figure
from tabgate.reports.render.html import PIXELS_PER_INCH, template_environment
from tabgate.reports.render.markdown import append_to_step_summary, escape_markdown, format_table
from tabgate.reports.render.result_files import to_safe_csv
from tabgate.results.statuses import CANNOT_TELL, PASSED, WORSE

PAGE, SUMMARY, FLIPS = "compare.html", "compare.md", "compare-flips.csv"
VERDICTS = {SHIP: PASSED, DO_NOT_SHIP: WORSE, CANNOT_TELL: CANNOT_TELL}


def _findings(report: ChallengeReport) -> list[str]:
    return [*(section.conclusion for section in (report.flips, report.segments) if section), *report.notes]


def as_text(report: ChallengeReport) -> str:
    checks = report.checks
    lines = [[line[title] for title in checks.titles] for line in checks.lines]
    table = [tabulate(lines, headers=checks.titles, disable_numparse=True)] if lines else []
    return escape_control_characters("\n".join([report.headline, *report.scope, *table, *_findings(report)]))


def as_markdown(report: ChallengeReport) -> str:
    checks = report.checks
    parts = [f"## tabgate: {report.challenge.answer}", escape_markdown(report.headline)]
    parts += [format_table(checks.lines), escape_markdown(checks.about)] if checks.lines else []
    parts.append("\n".join(f"- {escape_markdown(line)}" for line in (*report.scope, *_findings(report))))
    return "\n\n".join(parts) + "\n"


def as_page(report: ChallengeReport) -> str:
    with figure_style():
        sections = [report.checks, *report.sections]
        images = {each.name: render_figure(each.figure, ["png"])["png"] for each in sections if each.figure}
    return (
        template_environment()
        .get_template("compare.html")
        .render(
            report=report,
            verdict=VERDICTS[report.challenge.answer],
            sections=[section for section in sections if section.lines or section.figure or section.conclusion],
            images=images,
            pixels_per_inch=PIXELS_PER_INCH,
        )
    )


def remove_earlier_files(folder: Path) -> None:
    for name in (SUMMARY, PAGE, FLIPS):
        with storage_errors("remove", folder / name):
            (folder / name).unlink(missing_ok=True)


def write_files(report: ChallengeReport, folder: Path) -> Path:
    """Write the page, the flipped rows and the summary, and return the page's path."""
    write_atomically(folder / PAGE, as_page(report).encode())
    if report.with_values and report.flips:
        write_atomically(folder / FLIPS, to_safe_csv(report.flipped_rows()).encode())
    summary = as_markdown(report)
    write_atomically(folder / SUMMARY, summary.encode())
    append_to_step_summary(summary)
    return folder / PAGE
