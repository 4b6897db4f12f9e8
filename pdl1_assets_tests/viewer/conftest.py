import pytest

from pdl1_assets_tests.browser import launch_chromium, open_browser_page, start_viewer


@pytest.fixture(scope="module")
def base_url(deployment):
    with start_viewer() as base_url:
        yield base_url


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, base_url):
    with open_browser_page(browser, base_url) as page:
        yield page
