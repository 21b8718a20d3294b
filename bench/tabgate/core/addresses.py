"""Checks the address of a model's service."""

from urllib.parse import urlsplit


def is_http_address(address: str) -> bool:
    url = urlsplit(address)
    return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0


def refuse_secret_in(address: str, name: str) -> None:
    """Raise a ValueError for an address that may hold a secret. `name` is what the message calls it."""
    url = urlsplit(address)
    if url.username or url.password or url.query:
        raise ValueError(f"{name} is written to results, so it takes no password or query; use api_key_env")
