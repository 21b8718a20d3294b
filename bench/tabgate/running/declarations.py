"""How the user declared a case's table and template. It is stored with the result, so that the case can be run again.

A table that was named on the command line, or a template from a notebook, is written down nowhere else.
"""

from typing import Any

from tabgate.data.catalog import Dataset, needs_declaring
from tabgate.prompts.templates import TEMPLATES

DECLARATIONS = "declarations"
WORDING = ("user", "system", "labels", "chat", "length_normalised", "labels_in_order")


def declarations_of(dataset: Dataset, template: str) -> dict[str, dict[str, Any]]:
    """The arguments of `register_dataset` and `register_template`. What ships with tabgate needs none."""
    found = {}
    if needs_declaring(dataset):
        found["table"] = dataset.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    wording = TEMPLATES.entries.get(template)
    if wording and wording.user:
        found["template"] = {name: getattr(wording, name) for name in WORDING}
    return found
