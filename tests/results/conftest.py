import pytest
from playwright.sync_api import sync_playwright

from support.programs import program


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def opened(browser):
    """Opens a file. Any request for something else, and any error in the page, fails the test."""
    page, trouble = browser.new_page(offline=True), []

    def open_(path):
        page.on(
            "request", lambda each: each.url.startswith((path.as_uri(), "data:", "blob:")) or trouble.append(each.url)
        )
        page.on("console", lambda each: each.type == "error" and trouble.append(each.text))
        page.goto(path.as_uri())
        return page

    yield open_
    page.close()
    assert trouble == []
