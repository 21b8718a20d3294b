import re
import shutil
from contextlib import contextmanager

import pytest


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.fail(f"this test needs {names[0]} on the PATH")


@contextmanager
def opened(folder, address="", width=1280, name="report.html"):
    """The report in Chromium, offline. An error of its script, a dialog or a request for anything fails the test."""
    from playwright.sync_api import sync_playwright

    own = (folder / name).as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))
        page = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
        page.set_default_timeout(20_000)
        events = []
        for name in ("pageerror", "dialog", "console"):
            page.on(name, lambda event: events.append(event))
        page.on(
            "request", lambda request: request.url.startswith(("data:", "blob:", own)) or events.append(request.url)
        )
        page.goto(own + address)
        try:
            yield page
        finally:
            assert events == []


def is_green(element):
    colour = element.evaluate("element => getComputedStyle(element).backgroundColor")
    red, green, blue = map(int, re.findall(r"\d+", colour)[:3])
    return green > max(red, blue)


def column(page, title, table="[id='page:cases']"):
    holder = page.locator(table)
    number = holder.locator("th").all_inner_texts().index(title) + 1
    return holder.locator(f"td:nth-child({number})").all_inner_texts()
