"""Benchmark language models on tabular prediction, and fail the build when one gets worse.

The public names are listed in `public.py`. It imports pandas and more, so it is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import tabgate.errors  # noqa: F401
from tabgate.core.registry import load_builtins

if TYPE_CHECKING:
    from tabgate.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            public = import_module("tabgate.public")
            if name == "__all__" or name in public.__all__:
                # Before the user registers anything, so that their components override ours.
                load_builtins()
                return getattr(public, name)
        raise AttributeError(f"module 'tabgate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return ["errors", *__getattr__("__all__")]
