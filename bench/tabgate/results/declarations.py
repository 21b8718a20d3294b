"""The declarations of a case's table and template. They are stored with its result, so the case can be rerun.

A table that was named on the command line, or a template from a notebook, is written down nowhere else.
"""

from typing import Any

from tabgate.data.dataset_declaration import Dataset
from tabgate.data.sources.catalog import is_user_declared
from tabgate.prompts.templates import TEMPLATES

DECLARATIONS = "declarations"
TEMPLATE_FIELDS = ("user", "system", "answer_start", "labels", "chat", "length_normalised", "labels_in_order")


def declarations_of(dataset: Dataset, template: str) -> dict[str, dict[str, Any]]:
    """Return the arguments for `register_dataset` and `register_template`. Built-in ones need none."""
    found = {}
    if is_user_declared(dataset):
        found["table"] = dataset.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    wording = TEMPLATES.entries.get(template)
    if wording and wording.user:
        found["template"] = {name: getattr(wording, name) for name in TEMPLATE_FIELDS}
    return found
