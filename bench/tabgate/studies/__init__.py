"""The published works that tabgate replicates, a package for each. Each registers its parts as it is imported.

Nothing else imports them, and none imports another. So a package here can be deleted, and a new one needs no mention.
"""

import importlib
import pkgutil


def register_builtin_studies() -> None:
    for package in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{package.name}")
