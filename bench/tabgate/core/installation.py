"""The installed version of tabgate, and the pip command that adds an extra from the same source."""

import json
import shlex
from importlib import metadata
from pathlib import Path
from typing import Any

VERSION = metadata.version("tabgate")


def _origin() -> dict[str, Any]:
    origin: dict[str, Any] = json.loads(metadata.distribution("tabgate").read_text("direct_url.json") or "{}")
    return origin


def pip_requirement(extra: str) -> str:
    origin = _origin()
    if not origin:
        return f"tabgate[{extra}]=={VERSION}"
    vcs = origin.get("vcs_info")
    if vcs:
        url = origin["url"].replace("file:///", "file://localhost/")  # The pip of Python 3.11 wants a host here.
        return f"tabgate[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"tabgate[{extra}] @ {origin['url']}"


def install_extra_hint(extra: str) -> str:
    editable = _origin().get("dir_info", {}).get("editable")
    words = ["-e", f"{Path(__file__).parents[3]}[{extra}]"] if editable else [pip_requirement(extra)]
    return f"install tabgate's `{extra}` extra: pip install {shlex.join(words)}"
