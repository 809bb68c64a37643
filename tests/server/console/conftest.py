import os

import pytest
from playwright.async_api import async_playwright

from tests.programs import program

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
async def page(outside):
    """Any script error, or breach of the content security policy, fails the test."""
    chromium = os.environ.get("CHROMIUM") or program(
        "chromium", "chromium-browser", "google-chrome"
    )
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page, problems = await browser.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda said: problems.extend([said.text] * ("Security" in said.text)))
        page.on(
            "request", lambda sent: problems.extend([sent.url] * ("//127.0.0.1:" not in sent.url))
        )
        yield page
        await browser.close()
    assert problems == []
