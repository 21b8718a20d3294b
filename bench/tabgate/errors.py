"""The errors that tabgate shows as one line, without a traceback."""


class TabgateError(Exception):
    """Base class of every error that tabgate explains in one line."""


class UsageError(TabgateError, ValueError):
    """A name, option or setting is wrong."""


class UnknownColumn(UsageError):
    """A shift names a column that none of a grid's tables has."""


class CannotRun(TabgateError):
    """This case cannot be run, though nothing is broken. It is skipped, or it fails if its model has goldens."""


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
    """An earlier case of this run already reported that this model or table is broken."""


class DataError(TabgateError):
    """A table was found, but is not what its declaration says."""


class ModelError(TabgateError):
    """A model failed on one case."""


class ModelUnavailable(ModelError):
    """A model cannot run any case, for example because its weights or its API key are missing."""


class BudgetSpent(TabgateError):
    """The next API request could exceed `--bench-budget`."""


class AwaitingBatch(TabgateError):
    """A case's requests are with a service's Batch API, and a later run has to collect the replies."""


class StorageError(TabgateError):
    """A cache, result store or golden file cannot be read or written."""


class DatabaseError(StorageError):
    """The call cache or the result store cannot be used, so the run has to stop."""


def first_line(error: BaseException) -> str:
    """Return the first line of another library's exception, shortened so that a message can quote it."""
    lines = str(error).strip().splitlines()
    text = lines[0].strip().rstrip(".") if lines else type(error).__name__
    return text if len(text) <= 240 else text[:237] + "..."
