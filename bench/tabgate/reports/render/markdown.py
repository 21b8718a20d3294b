"""Writes Markdown: report.md, each table, and summary.md for a pull request. All text from outside is escaped."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tabgate.compare.pooled_over_cases import PooledOutcome
from tabgate.compare.rendering import format_loss_for_table, format_margin, format_number
from tabgate.core.formatting import escape_control_characters, join_sentences, pluralize
from tabgate.core.storage import storage_errors, write_atomically
from tabgate.reports.aggregate.entries import mark_if_stopped_early, with_score_marks
from tabgate.reports.chapters.conclusion import (
    Conclusion,
    deciding_check,
    gate_caveats,
    missing_result_lines,
    passing_loss_lines,
    pooled_lines,
    verdict_line,
)
from tabgate.reports.chapters.score_table import LEGEND
from tabgate.reports.contents import ReportContents
from tabgate.reports.section import Bold, Section
from tabgate.reports.stale_files import SUMMARY
from tabgate.reports.style import current_style
from tabgate.results.record import MissingResult, Record
from tabgate.results.statuses import STATUSES

WIDEST_PADDING = 60
# GitHub takes 65,536 characters in a comment.
MAX_LINES, MAX_ITEMS, LONGEST_TEXT = 40, 8, 1500


def bullet_section(title: str, items: Sequence[str], level: int = 2) -> list[str]:
    return [f"{'#' * level} {title}", "\n".join(f"- {escape_markdown(item)}" for item in items)] if items else []


def format_table(lines: Sequence[Mapping[str, str]]) -> str:
    titles = [title for title in lines[0] if any(line[title] for line in lines)]
    heading = [escape_markdown(title) for title in titles]
    rows = list(dict.fromkeys(tuple(_cell(line[title]) for title in titles) for line in lines))
    widths = [min(max(3, *map(len, column)), WIDEST_PADDING) for column in zip(heading, *rows, strict=True)]
    top, *rest = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in (heading, *rows))
    return "\n".join([top, "|" + "".join("-" * (width + 2) + "|" for width in widths), *rest])


def _cell(text: str) -> str:
    return f"**{escape_markdown(text)}**" if isinstance(text, Bold) else escape_markdown(text)


def escape_markdown(text: str) -> str:
    """Escape Markdown's special characters, except those that are harmless, such as an underscore inside a word."""
    markup = r"[\\`*<>|&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]"
    return re.sub(markup, r"\\\g<0>", escape_control_characters(" ".join(text.split())))


def code_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{escape_control_characters(text)}\n{fence}"


def markdown_table(section: Section) -> str:
    caption = join_sentences(current_style().captions.get(section.name, ""), section.about)
    return f"{format_table(section.lines)}\n\n{escape_markdown(caption)}\n"


def markdown_report(contents: ReportContents) -> str:
    status = contents.status
    parts = [
        "# tabgate report",
        f"**{escape_markdown(status.conclusion.sentence)}**",
        *map(escape_markdown, status.remarks),
    ]
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in status.counts.items())
    parts.append(f"{pluralize(len(contents.cases), 'case')}: {counts}.")
    answers = [f"{chapter.title}: {chapter.conclusion}" for chapter in contents.chapters if chapter.conclusion]
    parts += bullet_section("In short", answers)
    models, cases = status.sections
    parts += [*_section(models, 2), *(_section(cases, 3) if cases.lines else ())]
    for title, lines in contents.notes.items():
        parts += bullet_section(title, lines)
    for chapter in contents.chapters:
        parts += filter(None, [f"## {escape_markdown(chapter.title)}", escape_markdown(chapter.conclusion)])
        parts += [part for section in chapter.sections for part in _section(section, 3, said=chapter.conclusion)]
    parts += ["## Scores", LEGEND]
    parts += [part for section in contents.scores for part in _section(section, 3)]
    parts += [part for section in contents.sources if section.lines for part in _section(section, 2)]
    return "\n\n".join(parts) + "\n"


def _section(section: Section, level: int, said: str = "") -> list[str]:
    figure = f"![{section.name.replace('_', ' ')}](figures/{section.name}.png)" if section.figure else ""
    parts = [
        f"{'#' * level} {escape_markdown(section.title)}",
        escape_markdown(section.conclusion) if section.conclusion != said else "",
        figure,
        section.lines and format_table(section.lines),
        escape_markdown(section.about),
    ]
    return [str(part) for part in parts if part]


def gate_summary(
    conclusion: Conclusion,
    records: Sequence[Record],
    gaps: Sequence[MissingResult],
    pooled: Sequence[PooledOutcome],
    faults: Sequence[str] = (),
    remarks: Sequence[str] = (),
) -> str:
    parts = [
        f"## tabgate: {conclusion.word}",
        escape_markdown(conclusion.sentence[:LONGEST_TEXT]),
        verdict_line(records),
    ]
    parts += _short_list("Faults", faults)
    failing_first = sorted(pooled, key=lambda found: not found.fails)
    parts += _short_list("Each model, over all its cases", pooled_lines(failing_first, records, gaps))
    notable = sorted(
        (record for record in records if record.failed or record.notes),
        key=lambda record: (not record.failed, STATUSES.index(record.status), record.case.id),
    )
    if notable:
        parts += ["### Cases", format_table([_line(record) for record in notable[:MAX_LINES]])]
    if len(notable) > MAX_LINES:
        parts.append(f"And {pluralize(len(notable) - MAX_LINES, 'more case')}.")
    parts += _short_list("No result", missing_result_lines(gaps))
    parts += _short_list("Losses that pass", passing_loss_lines(record for record in notable if not record.failed))
    parts += _short_list("To know", [*remarks, *gate_caveats(records)])
    for record in [record for record in notable if record.explanation][:MAX_ITEMS]:
        parts += [f"### {escape_markdown(record.case.id)}", code_block(record.explanation[:LONGEST_TEXT])]
    return "\n\n".join(parts) + "\n"


def publish_summary(folder: Path, text: str) -> None:
    """Write summary.md beside the results, and append it to the page of a GitHub Actions job."""
    write_atomically(folder / SUMMARY, text.encode())
    append_to_step_summary(text)


def append_to_step_summary(text: str) -> None:
    page = os.environ.get("GITHUB_STEP_SUMMARY")
    if page:
        with storage_errors("write", Path(page)), Path(page).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}")


def _short_list(title: str, items: Sequence[str]) -> list[str]:
    more = [f"and {len(items) - MAX_ITEMS:,} more"] if len(items) > MAX_ITEMS else []
    return bullet_section(title, [item[: LONGEST_TEXT // 3] for item in items[:MAX_ITEMS]] + more, level=3)


def _line(record: Record) -> dict[str, str]:
    check = deciding_check(record)
    line = {
        "verdict": mark_if_stopped_early(record.status, [record]),
        "study": record.case.study,
        "case": record.case.id,
    }
    line |= {"check": check.check, "golden": "", "new": "", "loss [interval]": "", "margin": ""}
    if check.old is not None and check.new is not None:
        line |= {"golden": format_number(check.old), "new": with_score_marks(format_number(check.new), [record])}
    if check.drop is not None:
        line |= {"loss [interval]": format_loss_for_table(check), "margin": format_margin(check)}
    return line
