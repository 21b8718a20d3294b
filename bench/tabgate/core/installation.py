"""Where this tabgate was installed from, so that advice names the same source."""

import json
import shlex
from importlib import metadata
from pathlib import Path
from typing import Any

VERSION = metadata.version("tabgate")


def _origin() -> dict[str, Any]:
    origin: dict[str, Any] = json.loads(metadata.distribution("tabgate").read_text("direct_url.json") or "{}")
    return origin


def requirement(extra: str) -> str:
    origin = _origin()
    if not origin:
        return f"tabgate[{extra}]=={VERSION}"
    vcs = origin.get("vcs_info")
    if vcs:
        url = origin["url"].replace("file:///", "file://localhost/")  # The pip of Python 3.11 wants a host here.
        return f"tabgate[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"tabgate[{extra}] @ {origin['url']}"


def needs_extra(extra: str) -> str:
    editable = _origin().get("dir_info", {}).get("editable")
    words = ["-e", f"{Path(__file__).parents[3]}[{extra}]"] if editable else [requirement(extra)]
    return f"install tabgate's `{extra}` extra: pip install {shlex.join(words)}"
