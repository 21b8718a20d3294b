"""The failures that users see as one line, without a traceback."""


class TabgateError(Exception):
    """Base of every failure that tabgate can explain."""


class UsageError(TabgateError, ValueError):
    """A name, option or setting is wrong."""


class UnknownColumn(UsageError):
    """A shift names a column that none of a grid's tables has."""


class CannotRun(TabgateError):
    """This case has no result, though nothing is broken: it is skipped, unless its model is gated."""


class DataUnavailable(CannotRun):
    """A table is in no data folder and cannot be downloaded."""


class PromptTooLong(CannotRun):
    """A prompt does not fit the model's context. Prompts are never truncated."""

    def __init__(self, needed: int, limit: int, for_reply: int = 0) -> None:
        reply = f", {for_reply:,} of them for the reply (max_tokens)," if for_reply else ""
        super().__init__(f"the prompt needs {needed:,} tokens{reply} and the context holds {limit:,}")
        self.needed = needed
        self.limit = limit


class AlreadyFailed(CannotRun):
    """An earlier case of this run has failed for the same broken model or table, and once is enough."""


class DataError(TabgateError):
    """A table was found, but is not what its declaration says."""


class ModelError(TabgateError):
    """A model failed on one case."""


class ModelUnavailable(ModelError):
    """A model cannot serve any case of this run."""


class BudgetSpent(TabgateError):
    """The next request could pass `--bench-budget`."""


class StorageError(TabgateError):
    """A cache, result store or golden file cannot be read or written."""


class DatabaseError(StorageError):
    """The call cache or the result store cannot be used, so neither can any later case."""


def first_line(error: BaseException) -> str:
    """What another library's exception says, short enough to quote in one of our own lines."""
    lines = str(error).strip().splitlines()
    text = lines[0].strip().rstrip(".") if lines else type(error).__name__
    return text if len(text) <= 240 else text[:237] + "..."
