"""Chromium, for pages with scripts and for what a reader sees of a page."""

import shutil

import pytest

DESKTOP = {"width": 1280, "height": 720}
PHONE = {"width": 390, "height": 844}


@pytest.fixture
def browser(needs):
    """A new profile of Chromium, in which an error or a blocked script fails the test."""
    needs(shutil.which("chromium"), "chromium is not installed")
    from playwright.sync_api import sync_playwright

    errors = []
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context()
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda message: errors.append(message.text))
        yield context
    assert not errors


_ON_FIRST_SCREEN = """() => {
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range(), seen = [];
  while (texts.nextNode()) {
    range.selectNode(texts.currentNode);
    const box = range.getBoundingClientRect();
    if (box.height && box.bottom <= innerHeight) seen.push(texts.currentNode.data);
  }
  return seen.join(" ");
}"""


def opened(browser, html, size, **media):
    """A page in a window of this `size`. `media` may be `color_scheme="dark"` or `media="print"`."""
    page = browser.new_page()
    page.set_viewport_size(size)
    page.emulate_media(**media)
    page.set_content(html)
    return page


def first_screen(page):
    """The text that can be read without scrolling."""
    return " ".join(page.evaluate(_ON_FIRST_SCREEN).split())


def sideways_scroll(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")
