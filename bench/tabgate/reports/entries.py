"""Results under the names that reports show, sorted into what may be averaged and what may not."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from tabgate.reports.measures import values_of
from tabgate.run.case import AXES, DEFAULTS
from tabgate.shifts import NONE
from tabgate.store.results import Summary

# A case's columns, with `model` as it is shown, its `setting` in words, its `values` and its `summary`.
Entry = dict[str, Any]
K = TypeVar("K", bound=Hashable)

# These change the question, so results that differ in them stand apart.
SETTING = {
    "shift": "shift {}",
    "rows": "up to {} test rows",
    "ratio": "ratio {}",
    "order": "order {}",
    "split": "split {}",
    "probe": "probe {}",
}
# These change how one model is asked, so results that differ in them compete.
MANNER = {
    "protocol": "by {}",
    "task_text": "task text {}",
    "prompts": "{} prompt(s)",
    "orders": "{} order(s)",
    "effort": "{} effort",
    "search": "{} search",
}
FAMILIES = {"real": "Real", "new": "New", "mlp": "MLP-synthetic", "llm": "LLM-synthetic"}
FIRST = {word: (2, place) for place, word in enumerate([NONE, *FAMILIES.values()])}


def entries_of(summaries: Iterable[Summary], apart: Collection[str] = ()) -> list[Entry]:
    """The current results, each once. The axes in `apart` are the caller's to keep apart, and enter no name.

    Only a table's latest data counts, and among seeds and folds only the latest wording or code.
    """
    current = sorted((each for each in summaries if each["verdict"] != "outdated"), key=lambda each: each["when"])
    names, data = model_labels(current), {each["case"]["dataset"]: each["provenance"]["data"] for each in current}
    alike = [axis for axis in AXES if axis not in ("seed", "fold")] + ["study"] * ("study" in apart)
    found: dict[tuple[Any, ...], dict[tuple[Any, ...], Entry]] = {}
    variants: dict[tuple[Any, ...], str] = {}
    manners: dict[tuple[str, str], set[Any]] = defaultdict(set)
    for summary in current:
        if summary["provenance"]["data"] == data[(case := summary["case"])["dataset"]]:
            key = (name := names[model_of(summary)], *(case[axis] for axis in alike))
            if variants.get(key) != summary["variant"]:
                found[key], variants[key] = {}, summary["variant"]
            found[key][case["seed"], case["fold"]] = case | {
                "model": name,
                "summary": summary,
                "values": values_of(summary),
            }
            for axis in MANNER:
                manners[name, axis].add(case[axis])
    entries = [entry for group in found.values() for entry in group.values()]
    for entry in entries:
        varied = [axis for axis in MANNER if len(manners[entry["model"], axis]) > 1 and axis not in apart]
        varied = [axis for axis in varied if axis in ("protocol", "search") or entry[axis] != DEFAULTS[axis]]
        entry["model"] = ", ".join([entry["model"], *(_said(MANNER[axis], entry[axis]) for axis in varied)])
        changed = (axis for axis in SETTING if axis not in apart and entry[axis] != DEFAULTS[axis])
        entry["setting"] = ", ".join(SETTING[axis].format(entry[axis]) for axis in changed) or "all test rows"
    return entries


def _said(form: str, value: object) -> str:
    return form.format(value).replace("(s)", "s" * (value != 1))


def grouped(entries: Iterable[Entry], *axes: str) -> dict[tuple[Any, ...], list[Entry]]:
    """In reading order."""
    groups: dict[tuple[Any, ...], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[tuple(entry[axis] for axis in axes)].append(entry)
    return {key: groups[key] for key in sorted(groups, key=in_order)}


def by_model(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    return {model: own for (model,), own in grouped(entries, "model").items()}


def is_plain(summary: Summary) -> bool:
    """Whether it was asked in the usual way."""
    return all(
        summary["case"][axis] == DEFAULTS[axis]
        for axis in ("ratio", "order", "task_text", "split", "protocol", "probe")
    )


def in_order(key: Iterable[Any]) -> list[tuple[int, Any]]:
    """Nothing, then numbers, then words, among which `all` shots falls."""
    return [
        (0, 0) if value is None else FIRST.get(value, (3, value)) if isinstance(value, str) else (1, value)
        for value in key
    ]


def shared(cases: Mapping[Any, Collection[K]]) -> set[K]:
    """The cases that all rivals have. If there are none, those that give the largest complete block."""
    sets = [frozenset(each) for each in cases.values()]
    if common := frozenset.intersection(*sets):
        return set(common)
    return set(max(sets, key=lambda own: (sum(own <= other for other in sets), len(own))))


def model_labels(summaries: Sequence[Summary]) -> dict[tuple[str, ...], str]:
    """Each model's name, with its target if it was renamed, and with whatever else tells namesakes apart."""
    variants = {model_of(summary): summary["case"]["renamed"] for summary in summaries}
    labels = {}
    for variant, renamed in variants.items():
        namesakes = [other for other in variants if other[0] == variant[0]]
        shown = [value for part, value in enumerate(variant) if len({other[part] for other in namesakes}) > 1]
        if renamed or variant[1] in shown:
            shown = [variant[1], *(shown if variant[1] not in shown else [])]
        labels[variant] = f"{variant[0]} ({', '.join(shown)})" if shown else variant[0]
    return labels


def model_of(summary: Summary) -> tuple[str, ...]:
    """All that tells one model from another."""
    provenance = (summary["provenance"].get(name, "") for name in ("weights", "engine", "dtype"))
    return summary["case"]["model"], summary["case"]["target"], *provenance
