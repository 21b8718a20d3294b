"""Downloads a file from a URL, verifies its SHA-256, and caches it for later runs."""

import logging
from pathlib import Path
from urllib.parse import urlsplit

from tabgate.core.storage import storage_errors
from tabgate.errors import DataError, DataUnavailable, first_line

FOLDER = "files-v1"
TIMEOUT_SECONDS = 30


def download_verified(url: str, sha256: str, cache_dir: Path, offline: bool) -> Path:
    import pooch
    import requests

    path = cache_dir / FOLDER / sha256 / (Path(urlsplit(url).path).name or "table.csv")
    with storage_errors("keep", path):
        if offline and not (path.is_file() and pooch.file_hash(str(path)) == sha256):
            raise DataUnavailable("TABGATE_OFFLINE forbids downloading it")
        pooch.get_logger().setLevel(logging.ERROR)
        try:
            pooch.retrieve(
                url,
                f"sha256:{sha256}",
                path.name,
                path.parent,
                downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS),
            )
        except requests.ConnectionError:
            raise DataUnavailable(f"{urlsplit(url).hostname} cannot be reached") from None
        except requests.RequestException as error:
            raise DataUnavailable(f"its download failed ({first_line(error)})") from None
        except ValueError:
            raise DataError(f"{url} does not have the declared SHA-256, so it was not kept") from None
    return path
