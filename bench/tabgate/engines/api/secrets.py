"""Keep keys out of the log. The HTTP libraries log a reply's headers, and a server may echo the key in one."""

import logging

HIDDEN = "[key]"
# A local server's dummy key, such as `1` or `EMPTY`, is no secret, and hiding it would change the replies.
SHORTEST_SECRET = 8
LIBRARIES = ("httpcore", "httpx", "openai")


def hidden(text: str, key: str) -> str:
    return text.replace(key, HIDDEN) if len(key) >= SHORTEST_SECRET else text


class _HideKeys(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.keys: frozenset[str] = frozenset()

    def filter(self, record: logging.LogRecord) -> bool:
        whole = logging.Formatter().format(record)
        clean = whole
        for key in self.keys:
            clean = hidden(clean, key)
        if clean != whole:
            vars(record).update(msg=clean, message=clean, args=(), exc_info=None, exc_text=None, stack_info=None)
        return True


_FILTER = _HideKeys()


def hide_in_logs(key: str) -> None:
    """Once a client has been made, so that its libraries have their loggers."""
    _FILTER.keys |= {key}
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(LIBRARIES):
            logging.getLogger(name).addFilter(_FILTER)
