import numpy as np
import pandas as pd
import pytest

from tabgate.data.splits.rows import Rows
from tabgate.data.table import Description
from tabgate.engines.interface import Prompt
from tabgate.prompts.default_prompt import row_prompts, table_cells
from tabgate.prompts.serializers import SERIALIZERS

DESCRIPTION = Description("binary", "Will the customer leave?", ("stays", "leaves"), {"age": "age in years"})
FRAME = pd.DataFrame({"age": [31.0, 0.1 + 0.2, np.nan], "natural_language_data": ["Ann.", "LABELSLOT", None]})
EXAMPLES = Rows(FRAME[:2], np.array([0, 1]))


def test_the_prompt_is_the_task_the_examples_and_the_row_up_to_its_label():
    frame = FRAME[["age"]]
    (prompt,) = row_prompts(DESCRIPTION, Rows(frame[:2], EXAMPLES.target), frame[2:], "feat_val")
    assert prompt.user == (
        "Will the customer leave?\nThe label 0 means stays; 1 means leaves.\nAnswer with one digit: 0 or 1.\n\n"
        "Examples:\nFeatures are: age = 31. Answer is 0.\nFeatures are: age = 0.30000000000000004. Answer is 1.\n\n"
        "Row to label:\nFeatures are: age = missing. Answer is "
    )


@pytest.mark.parametrize("name", list(SERIALIZERS))
def test_the_query_stops_exactly_where_its_label_would_stand(name):
    query = row_prompts(DESCRIPTION, EXAMPLES, FRAME[1:2], name)[0].user.rpartition("Row to label:\n")[2]
    both = [SERIALIZERS[name].render([*FRAME, "label"], [[0.1 + 0.2, "LABELSLOT", label]]) for label in "01"]
    assert [text[: len(query) + 1] for text in both] == [query + "0", query + "1"]


def test_plain_task_text_tells_nothing_of_the_domain():
    (prompt,) = row_prompts(DESCRIPTION, EXAMPLES, FRAME[2:], "list", "plain")
    assert not any(words in prompt.user for words in ("customer", "leaves", "in years"))


def test_the_list_template_explains_the_features():
    assert "age: age in years" in row_prompts(DESCRIPTION, EXAMPLES, FRAME[2:], "list")[0].user


def test_a_feature_named_label_is_not_overwritten():
    frame = pd.DataFrame({"label": ["organic"]})
    (prompt,) = row_prompts(DESCRIPTION, Rows(frame[:0], np.array([])), frame, "json")
    assert prompt.user.endswith('{"0": {"label": "organic", "label_": "')


@pytest.mark.parametrize("chat", [True, False])
def test_a_continued_prompt_has_the_digest_of_the_same_prompt_written_whole(chat):
    endings = ["", "a", "é\n"]
    continued = list(Prompt("system", "start", chat).continued(endings))
    whole = [Prompt("system", "start" + ending, chat) for ending in endings]
    assert continued == whole
    assert [prompt.digest for prompt in continued] == [prompt.digest for prompt in whole]


@pytest.mark.parametrize("dtype", ["float64", "object"])
def test_whole_numbers_lose_their_point_and_missing_ones_are_none(dtype):
    numbers = [3.0, -0.0, 2.5, np.nan, -np.inf, 9999999999999998.0, 1e16]
    frame = pd.DataFrame({"x": pd.Series(numbers, dtype=dtype), "count": 2**60 + 1})
    cells = table_cells(frame, DESCRIPTION)
    assert [repr(row[0]) for row in cells] == ["3", "0", "2.5", "None", "-inf", "9999999999999998", "1e+16"]
    assert {row[1] for row in cells} == {2**60 + 1}
