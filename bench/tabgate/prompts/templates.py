"""Templates: a user's own wording of the prompt for one test row, and their own words for the labels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
from pydantic import ConfigDict, field_validator, model_validator

from tabgate.core.registry import Registry
from tabgate.core.settings import Declaration, load_settings, validate_declaration
from tabgate.data.splits.rows import Rows
from tabgate.data.table import Description
from tabgate.data.targets import NO, YES
from tabgate.engines.batching import collect_prompts
from tabgate.engines.interface import Prompt
from tabgate.errors import CannotRun, UsageError, first_line
from tabgate.prompts import default_prompt
from tabgate.prompts.jinja_sandbox import Fields, TemplateError, names_used, render
from tabgate.prompts.serializers import SERIALIZERS, Row, cell_text

DEFAULT, FIRST_DEFAULT = "default", "default_v1"
BUILT_IN = (DEFAULT, FIRST_DEFAULT)
NAMES = ("task", "labels", "classes", "descriptions", "row", "cells", "examples", "table")
# After one of these, or after white space, a label follows at once. After anything else, it follows a space.
OPENERS = tuple("\"'([{<>|*`")


class TemplateDeclaration(Declaration):
    """A template as it is declared, under `[tool.tabgate.templates.NAME]`.

    - `user`, or `file`: The prompt, or the path of a UTF-8 file that holds it. A file's last line break is left out.
    - `system`: A system message, also in Jinja. Without it, there is none.
    - `answer_start`: The first words of the model's reply, such as `The answer is`, also in Jinja. The label is read
      right after them, which cures a low label mass. It needs a chat, and a causal model with local weights or on a
      server that you name. For a server, do not end it in a space.
    - `labels`: A word for each class, in the order of the classes, so the positive one is second. Or `"digits"`
      (default), or `"names"` for the classes' own.
    - `labels_in_order`: With `true`, labels that look to be in the wrong order, and are otherwise refused, are meant.
    - `chat`: With `false`, the model continues a plain text, outside its chat template.
    - `length_normalised`: With `true`, a label's score is its mean log-probability per token, the reply's end token
      included. It needs local weights, and has no effect under `regime=gen`.

    A template sees:

    - `row`: The test row, as the serializer writes it, with no label.
    - `cells`: Each column's text, as `cells.age` or `cells["mean radius"]`. Where a shift may remove one, write
      `cells.get("age", "unknown")`.
    - `examples`: A list, each with `row`, `cells` and `answer`.
    - `table`: All the examples as one block with their answers, for a serializer that has a header.
    - `task`, `labels`: The table's task text, and the label words.
    - `classes`, `descriptions`: What each label means, and the description of each column by name.

    It sees nothing else: no test label, no file and no Python. A table's values are never read as Jinja. A wrong
    template is refused with its line before any model loads, and so is a column that the table lacks. A template that
    shows no examples takes only 0 shots.

    In a plain text and after an `answer_start`, a label is scored after a space, as ` Yes`. That is not so if the text
    ends in white space, a quote or an opening bracket, or if one of the labels starts with a space itself.
    `tabgate show` names the texts that are scored.
    """

    model_config = ConfigDict(str_max_length=1_000_000)

    user: str = ""
    file: Path | None = None
    system: str = ""
    answer_start: str = ""
    labels: tuple[str, ...] | Literal["digits", "names"] = "digits"
    chat: bool = True
    length_normalised: bool = False
    labels_in_order: bool = False

    @field_validator("labels", mode="before")
    @classmethod
    def _distinct_words(cls, labels: Any) -> Any:
        if labels in ("digits", "names"):
            return labels
        if not isinstance(labels, list | tuple) or len(labels) < 2:
            raise ValueError('give "digits", "names", or a list with a word for each class, as ["No", "Yes"]')
        if any(isinstance(label, bool) or not str(label).strip() for label in labels):
            raise ValueError("each label is a text that is not empty")
        if len(set(map(str, labels))) < len(labels):
            raise ValueError("two classes have the same label")
        return labels

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if bool(self.user) == bool(self.file):
            raise ValueError(
                "a template needs exactly one of the keys `user` (the prompt's text) and `file` (a file with it)"
            )
        if self.answer_start and not self.chat:
            raise ValueError("with chat = false there is no reply to start; put answer_start at the end of the text")
        return self


@dataclass(frozen=True, eq=False)
class Template:
    """A prompt template. With no `user` text, it is the default prompt. `source` names the text's origin for errors."""

    name: str
    user: str = ""
    system: str = ""
    labels: tuple[str, ...] | str = "digits"
    chat: bool = True
    source: str = "user"
    length_normalised: bool = False
    labels_in_order: bool = False
    answer_start: str = ""

    @cached_property
    def uses(self) -> frozenset[str]:
        """Those of `NAMES` that its texts use."""
        in_system = names_used(self.system, self._where("system"), NAMES)
        in_answer = names_used(self.answer_start, self._where("answer_start"), NAMES)
        return in_system | in_answer | names_used(self.user, self._where(self.source), NAMES)

    @property
    def shows_examples(self) -> bool:
        return not self.user or bool(self.uses & {"examples", "table"})

    @property
    def listing(self) -> str:
        """The whole template as text, in lines that read well in a diff."""
        settings = [f"labels = {json.dumps(self.labels, ensure_ascii=False)}", f"chat = {json.dumps(self.chat)}"]
        if self.length_normalised:
            settings.append("length_normalised = true")
        system = ["[system]", self.system] if self.system else []
        answer = ["[assistant]", self.answer_start] if self.answer_start else []
        return "\n".join([*settings, *system, "[user]", self.user, *answer])

    def words(self, description: Description) -> tuple[str, ...]:
        """The label of each class. A regression has none."""
        classes = description.classes
        if self.labels == "digits":
            return default_prompt.class_labels(description)
        if self.labels == "names":
            names = tuple(description.names.get(meaning, meaning) for meaning in classes)
            return names if len(set(names)) == len(names) else classes
        if len(self.labels) != len(classes):
            has = f"{len(classes)} classes" if classes else "a number as its target"
            raise CannotRun(f"the template {self.name} has {len(self.labels)} labels, and the table has {has}")
        return tuple(self.labels)

    def continuations(self, description: Description) -> tuple[str, ...]:
        """Return the texts to score for the labels. After a word, each gets a leading space."""
        words = self.words(description)
        if any(word[0].isspace() for word in words) or not self._ends_in_a_word:
            return words
        return tuple(f" {word}" for word in words)

    def as_continuation(self, number: str) -> str:
        """Return a regression's answer as the model would write it after the prompt."""
        return f" {number}" if self._ends_in_a_word else number

    def prompts(
        self, description: Description, examples: Rows, test: pd.DataFrame, serializer: str, task_text: str
    ) -> Sequence[Prompt]:
        """Return one prompt for each test row."""
        if len(examples):
            default_prompt.check_columns_match(serializer, list(examples.features.columns), test)
        shared = self._task_variables(description, task_text) | self._example_variables(
            examples, description, serializer
        )
        columns = list(test.columns)
        rows = (
            self._row_variables(columns, cells, serializer) for cells in default_prompt.cells_by_row(test, description)
        )
        return collect_prompts(self._prompt(shared | row) for row in rows)

    def render_with_placeholders(self, columns: Sequence[str] | None = None) -> Prompt | None:
        """Render with placeholder rows, to find errors early. Return None if the placeholders may be at fault."""
        words = self.labels if isinstance(self.labels, tuple) else ("0", "1")
        cells = _AnyColumn() if columns is None else Fields("column", dict.fromkeys(columns, "1"))
        example = Fields("field of an example", {"row": "row", "cells": cells, "answer": words[0]})
        values = {"task": "task", "labels": words, "classes": words, "descriptions": _AnyColumn()}
        try:
            return self._prompt(values | {"row": "row", "cells": cells, "examples": [example], "table": "table"})
        except TemplateError as fault:
            if fault.certain:
                raise
            return None

    def check_order(self, description: Description) -> None:
        """Refuse labels that seem to be in the wrong order, which would invert ROC-AUC."""
        if not isinstance(self.labels, tuple) or self.labels_in_order:
            return
        words = [word.strip().casefold() for word in self.labels]
        names = [description.names.get(meaning, meaning).casefold() for meaning in description.classes]
        misplaced = any(word in names and names.index(word) != place for place, word in enumerate(words))
        yes_first = len(words) == 2 and words[0] in YES and words[1] in NO
        if len(words) != len(names) or not (misplaced or yes_first):
            return
        pairs = ", ".join(f"{word!r} for {name!r}" for word, name in zip(self.labels, names, strict=True))
        raise UsageError(
            f"{self._where('labels')} are matched to the classes in order, which gives {pairs}; "
            "reorder them or, if this is meant, set labels_in_order = true"
        )

    @cached_property
    def _ends_in_a_word(self) -> bool:
        """Whether the model goes on from a text that a label has to be set apart from."""
        if self.chat and not self.answer_start:
            return False
        text = self.render_with_placeholders() or self
        last = (text.answer_start or text.user)[-1:]
        return not (last.isspace() or last in OPENERS)

    def _where(self, part: str) -> str:
        return f"the template {self.name}: {part}"

    def _prompt(self, values: dict[str, Any]) -> Prompt:
        system = render(self.system, self._where("system"), values) if self.system else ""
        answer_start = render(self.answer_start, self._where("answer_start"), values) if self.answer_start else ""
        return Prompt(system, render(self.user, self._where(self.source), values), self.chat, answer_start)

    def _task_variables(self, description: Description, task_text: str) -> dict[str, Any]:
        words = self.words(description)
        if task_text == "plain":
            return {
                "task": default_prompt.PLAIN_TASK,
                "labels": words,
                "classes": words,
                "descriptions": Fields("column", {}),
            }
        return {
            "task": description.text + default_prompt.stated_rule(description, task_text, words),
            "labels": words,
            "classes": description.classes,
            "descriptions": Fields("described column", description.features),
        }

    def _example_variables(self, examples: Rows, description: Description, serializer: str) -> dict[str, Any]:
        words = self.words(description)
        columns = list(examples.features.columns)
        rows = default_prompt.table_cells(examples.features, description)
        answers = [words[label] if words else default_prompt.label_text(label) for label in examples.target.tolist()]
        labelled = list(zip(rows, answers, strict=True))
        values: dict[str, Any] = {"table": ""}
        values["examples"] = [
            Fields("field of an example", self._row_variables(columns, cells, serializer) | {"answer": answer})
            for cells, answer in labelled
        ]
        if labelled and "table" in self.uses:
            header = [*columns, default_prompt.label_column(columns)]
            values["table"] = SERIALIZERS[serializer].render(header, [[*cells, answer] for cells, answer in labelled])
        return values

    def _row_variables(self, columns: list[str], cells: Row, serializer: str) -> dict[str, Any]:
        row = SERIALIZERS[serializer].render_without_label([*columns, default_prompt.label_column(columns)], cells)
        return {"row": row, "cells": Fields("column", dict(zip(columns, map(cell_text, cells), strict=True)))}


class _AnyColumn(Fields):
    def __init__(self) -> None:
        super().__init__("column", {})

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> str:
        return "1"


TEMPLATES = Registry[Template]("template", "Declare one under [tool.tabgate.templates], or with register_template.")
TEMPLATES.add(DEFAULT, Template(DEFAULT))
TEMPLATES.add(FIRST_DEFAULT, Template(FIRST_DEFAULT))


def register_template(name: str, user: str = "", **fields: Any) -> None:
    """Add a value of the axis `template`: your own prompt for a test row. A fault in it is refused at once.

    Args:
        name: What a grid or `--bench-template` takes.
        user: The prompt, in Jinja. It sees `task`, `labels`, `row`, `cells` and `examples`, among others.
        fields: `file` in place of `user`, and `system`, `answer_start`, `labels`, `labels_in_order`, `chat` and
            `length_normalised`.

    >>> register_template(
    ...     "credit",
    ...     "{% for e in examples %}{{ e.row }} Default? {{ e.answer }}\\n{% endfor %}{{ row }} Default?",
    ...     labels=["No", "Yes"],
    ...     chat=False,
    ... )
    """
    add_template(name, {"user": user, **fields}, load_settings().root if fields.get("file") else Path.cwd())


def add_template(name: str, fields: dict[str, Any], root: Path) -> None:
    """Its `file` is relative to `root`."""
    where = f"the template {name}"
    if name.casefold() in BUILT_IN:
        raise UsageError(f"the name {name.casefold()!r} is reserved for tabgate's own prompt; rename your template")
    wording = validate_declaration(TemplateDeclaration, fields, where)
    user, source = wording.user, "user"
    if wording.file:
        user, source = _read(root / wording.file.expanduser(), where), str(wording.file)
    template = Template(
        name,
        user,
        wording.system,
        wording.labels,
        wording.chat,
        source,
        wording.length_normalised,
        wording.labels_in_order,
        wording.answer_start,
    )
    if not template.uses & {"row", "cells"}:
        raise UsageError(f"{where} shows neither row nor cells, so every test row would get the same prompt")
    template.render_with_placeholders()
    TEMPLATES.add(name, template)


def _read(path: Path, where: str) -> str:
    """Read a template file, without the line break that editors add at the end."""
    try:
        return path.read_text("utf-8-sig").removesuffix("\n")
    except OSError as error:
        raise UsageError(f"{where}: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{where}: save {path} as UTF-8 ({first_line(error)})") from None
