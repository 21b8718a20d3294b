"""Redacts API keys from replies and logs. The HTTP libraries log headers, and a server may echo the key in one."""

import logging

REDACTED = "[key]"
# A local server's dummy key, such as `1` or `EMPTY`, is no secret, and hiding it would change the replies.
SHORTEST_SECRET = 8
LIBRARIES = ("httpcore", "httpx", "openai")


def redact(text: str, key: str) -> str:
    return text.replace(key, REDACTED) if len(key) >= SHORTEST_SECRET else text


class _RedactKeys(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.keys: frozenset[str] = frozenset()

    def filter(self, record: logging.LogRecord) -> bool:
        whole = logging.Formatter().format(record)
        clean = whole
        for key in self.keys:
            clean = redact(clean, key)
        if clean != whole:
            vars(record).update(msg=clean, message=clean, args=(), exc_info=None, exc_text=None, stack_info=None)
        return True


_FILTER = _RedactKeys()


def redact_in_logs(key: str) -> None:
    """Add the filter to the HTTP libraries' loggers. Call this after making a client, when those loggers exist."""
    _FILTER.keys |= {key}
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(LIBRARIES):
            logging.getLogger(name).addFilter(_FILTER)
