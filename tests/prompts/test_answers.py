import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabgate.prompts.answer_parsing import parse_label, parse_number

LABELS = [str(label) for label in range(12)]


@pytest.mark.parametrize(
    "marked",
    [
        "^1",
        " ^10.\n",
        "**^1**",
        '"^0"',
        "^1.0",
        "^1 (a new offence)",
        "^1\r\n\r\nThe person has 3 priors and 0 felonies.",
        '{"class": "^1"}',
        '```json\n{"risk": ^0}\n```',
        "{'reason': 'the label is 0 in 2 examples', 'label': '^1'}",
        "<think>0?</think>^1",
        "so the answer is 0.</think>\n\n^1",
        "With 2 priors, the answer is ^1. So the label is 1.",
        "Answer is: y = ^0.",
        "**Answer:** ^11",
        "Based on the data, I predict ^1.",
        "The probability that the label is 1 is low, so I predict ^0.",
        "There are not many priors, so the answer is ^0 because of that.",
        "Class ^1",
        "^1 - benign",
        "Final answer:\n^1",
        r"So we get $\boxed{^1}$.",
    ],
)
def test_an_answer_is_found_where_it_stands(marked):
    text, offset = marked.replace("^", ""), marked.index("^")
    label, found = parse_label(text, LABELS)
    assert found == offset
    assert label == int("".join(filter(str.isdigit, text[offset : offset + 2])))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I have 1 doubt.",
        "0 or 1",
        "0.7",
        "-1",
        "12",
        "1\n0\n1",
        "1. First, look at the age.",
        "The answer is 0 or 1.",
        "The answer is not 1.",
        "The answer is 0.8",
        "The label is 0 if the person stays.",
        "The label is 1, 0, 1",
        "The answer is 0. No, the answer is 1.",
        "Probability: 1%",
        "I don't think the answer is 1.",
        "Class: 1 has a large radius, whereas this one",
        "Answer: 0-1",
        'Row to label:\n{"0": {"sepal length',
        '{"confidence": 1}',
        pytest.param("Answer:" + " " * 50_000 + "x", id="a run of spaces"),
        '{"class": "0 or 1"}',
        "<think>the answer is 1",
        "<think>1</think>",
    ],
)
def test_anything_else_has_no_answer(text):
    assert parse_label(text, LABELS) is None


@given(st.text(), st.sampled_from(LABELS))
def test_no_thought_changes_the_answer_after_it(thought, label):
    text = f"<think>{thought}</think>{label}"
    assert parse_label(text, LABELS) == (int(label), len(text) - len(label))


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("35.08", 35.08),
        (" -4.", -4),
        ("**1,250.5**", 1250.5),
        ("The answer is $1,250.50.", 1250.5),
        ("12.5 MPa", 12.5),
        ("2e-3", 0.002),
        ('<think>9?</think>{"value": 7}', 7),
        ("42\nSince the mix is young.", 42),
        *(
            (text, None)
            for text in [
                "",
                "high",
                "10-12",
                "1,5",
                "3 million",
                "12 mil",
                "2 lakh",
                "1.2k",
                "7 or 8",
                "7\n8",
                "1e999",
                "nan",
            ]
        ),
        *((text, None) for text in ["It has 4 doors and costs a lot.", "<think>12", "I doubt the answer is 5."]),
    ],
)
def test_a_number_is_read_only_where_the_reply_gives_one(text, number):
    assert parse_number(text) == number


def test_a_number_that_was_cut_off_is_none():
    assert [parse_number(text, truncated=True) for text in ("12", "12.", "12\nSince")] == [None, None, 12]


THOUGHTS = [
    ("<thinking>", "</thinking>"),
    ("<Thought>", "</Thought>"),
    ("<seed:think>", "</seed:think>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("analysis", "assistantfinal"),
]
WRAPPED = ["{}", "<answer>{}</answer>", "<|START_RESPONSE|>{}<|END_RESPONSE|>", "{}</s>", "{}<end_of_turn>"]


@pytest.mark.parametrize(("opening", "closing"), THOUGHTS)
def test_a_thought_is_no_answer_in_any_models_marks(opening, closing):
    thought = f"{opening}So the answer is 0. But"
    assert parse_label(thought, LABELS) is None
    for wrapped in WRAPPED:
        text = thought + closing + wrapped.format(1)
        assert parse_label(text, LABELS) == (1, text.rindex("1"))
        assert parse_label(thought + closing + wrapped.format("Yes"), ["No", "Yes"]).label == 1
        assert parse_number(thought + closing + wrapped.format(2.5)) == 2.5


def test_reasons_may_follow_the_answer():
    assert parse_label("<answer>1</answer><reasoning>The answer is 0. Or not.</reasoning>", LABELS) == (1, 8)


@pytest.mark.parametrize("text", ["<td>1</td>", "<confidence>1</confidence>", "<mull>The answer is 0.</mull>1"])
def test_an_unknown_tag_gives_no_answer_rather_than_a_wrong_one(text):
    assert parse_label(text, LABELS) is None
