"""A method decides what a language model is asked: which examples, how many times, and how the answers combine.

A method gets the call cache, the engines' batching, plans, the budget, workers, the gate and the reports. Cost and time
are those of all that it asks. A row's label mass, prompt and reply are those of the last question about it.

`problem` has:

- `test`: A DataFrame of the rows to predict, with no label. Its index holds their positions in the table.
- `train`, `examples`: All the training rows, and the drawn examples. Each has `features`, `target`, `take(places)`,
  `head(n)` and `tail(n)`. Under a split by time, `train` is in the order of time.
- `shots`, `seed`, `description`, `axes`: The case's.

`ask` gives:

- `ask(examples, rows, template=..., serializer=..., seed=...)`: `Predictions`, with `values`, `scores`, `logprobs`,
  `probabilities` and `replies`. `examples` is one set, or a list with a set for each row. What you leave out is as in
  the problem.
- `ask.write(template, examples, rows, max_tokens=64, temperature=0)`: A free text for each row.

Return `Predictions` for all of `problem.test`, in its order: what `ask` gave, or `Predictions.mean([...])`,
`Predictions.joined([...])` or `Predictions.from_logprobs(array)`. Other rows or another shape are an error. Ask about
many rows at once, since the prompts of one call are scored together.

In a mean of several answers, a row with one unreadable answer has no answer. Give `register_method` each of these if
the method:

- `argument=int`: takes a value after a colon.
- `picks_examples=True`: replaces the drawn examples. It then comes first in a chain, is idle at 0 shots, and always
  gets its vote. Any method that shows each row other examples gets one too.
- `adaptive=False`: asks the same whatever the answers are.
- `seeded=False`: does not use the seed.
- `batched=True`: reads `problem.examples_by_row`. Otherwise, after `nearest`, it is called once for each row.
"""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from tabgate.core.hashing import short_digest
from tabgate.core.registry import Registry
from tabgate.errors import UsageError
from tabgate.models.predictions import Predictions
from tabgate.models.source_version import source_version

DEFAULT = "default"

Function = Callable[..., Predictions]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Method:
    """See `register_method`.

    One that `picks_wording` chooses the template and the serializer itself. One with a `scoring` sets that of the
    problem, for the whole chain.
    """

    function: Function
    argument: Callable[[str], object] | None = None
    picks_examples: bool = False
    seeded: bool = True
    adaptive: bool = True
    batched: bool = False
    picks_wording: bool = False
    scoring: str = ""

    @property
    def needs_examples(self) -> bool:
        return self.picks_examples or self.picks_wording


@dataclass(frozen=True)
class ChainStep:
    """One method of a chain such as `nearest+ensemble:4`."""

    name: str
    method: Method
    arguments: tuple[object, ...] = ()

    def __str__(self) -> str:
        return ":".join([self.name, *map(str, self.arguments)])


METHODS = Registry[Method]("method")


def register_method(
    name: str,
    *,
    argument: Callable[[str], object] | None = None,
    picks_examples: bool = False,
    seeded: bool = True,
    adaptive: bool = True,
    batched: bool = False,
) -> Callable[[F], F]:
    """Add a value of the axis `method`, called as `method(problem, ask)`. It gives `Predictions` for `problem.test`.

    `problem` is a `Problem`, which holds no test label, and `ask` is an `Ask`. In a chain such as `a+b`, whatever `a`
    asks is answered by `b`.

    Args:
        name: What a grid or `--bench-method` takes.
        argument: Reads the text after the colon. Its value is passed third.
        picks_examples: It replaces the drawn examples. It then comes first in a chain, is idle at 0 shots, and has
            the plain vote of its examples beside it in reports.
        seeded: It uses `problem.seed`. If not, a case with no examples is run once for all seeds.
        adaptive: What it asks may depend on earlier answers. If not, a plan can count all of its calls.
        batched: It reads `problem.examples_by_row`. If not, it is called once for each set of examples.

    >>> @register_method("recent")
    ... def recent(problem, ask):
    ...     return ask(examples=problem.train.tail(problem.shots), rows=problem.test)
    """
    if not isinstance(name, str) or name.casefold() == DEFAULT:
        raise UsageError(f'a method needs a name other than {DEFAULT}, as in @tabgate.register_method("recent")')

    def register(function: F) -> F:
        parameters = ["problem", "ask", "argument"] if argument else ["problem", "ask"]
        try:
            inspect.signature(function).bind(*parameters)
        except TypeError:
            raise UsageError(f"the method {name} has to be a function of ({', '.join(parameters)})") from None
        METHODS.add(name, Method(function, argument, picks_examples, seeded, adaptive, batched))
        return function

    return register


def parse_chain(text: str) -> list[ChainStep]:
    """Parse a chain, leaving out any `default`. One that picks the examples goes first, and one that scores last."""
    links = [_parse_link(part.strip()) for part in text.split("+") if part.strip().casefold() != DEFAULT]
    pickers = [link.name for link in links if link.method.needs_examples]
    if len(pickers) > 1:
        raise UsageError(f"both {pickers[0]} and {pickers[1]} pick the examples; keep one of them")
    scorers = [link.name for link in links if link.method.scoring]
    if len(scorers) > 1:
        raise UsageError(f"both {scorers[0]} and {scorers[1]} decide where the scores come from; keep one of them")
    return sorted(links, key=lambda link: (not link.method.needs_examples, bool(link.method.scoring)))


def parse_chain_if_known(text: str) -> list[ChainStep]:
    """Parse a stored case's chain. Return no steps if its methods are not registered here."""
    if text == DEFAULT:
        return []
    try:
        return parse_chain(text)
    except UsageError:
        return []


def chain_name(links: Sequence[ChainStep]) -> str:
    return "+".join(map(str, links)) or DEFAULT


def chain_version(links: Sequence[ChainStep]) -> str:
    """Return a digest of the methods' code. It includes their own source, as a notebook's function has no module."""
    functions = [link.method.function for link in links]
    sources = []
    for function in functions:
        with suppress(OSError, TypeError):
            sources.append(inspect.getsource(function))
    sources += [repr(link.method.function) for link in links if link.method.picks_wording]
    return short_digest([source_version(functions), sources])


def _parse_link(text: str) -> ChainStep:
    written, colon, value = text.partition(":")
    name = METHODS.canonical(written.strip())
    method = METHODS[name]
    if method.argument is None:
        if colon:
            raise UsageError(f"the method {name} takes no argument, but got {value!r}")
        return ChainStep(name, method)
    if not value.strip():
        raise UsageError(f"the method {name} needs an argument, as in {name}:4")
    try:
        return ChainStep(name, method, (method.argument(value.strip()),))
    except ValueError as error:
        raise UsageError(f"the method {text!r} has a bad argument: {error}") from None
