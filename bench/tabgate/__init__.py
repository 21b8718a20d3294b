"""Benchmark language models on tabular prediction, and fail the build when one gets worse.

The public names stand in `public.py`. It needs pandas and more, so it is loaded when the first of them is used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import tabgate.errors  # noqa: F401

if TYPE_CHECKING:
    from tabgate.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            public = import_module("tabgate.public")
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module 'tabgate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return ["errors", *__getattr__("__all__")]
