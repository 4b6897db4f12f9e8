"""Run the viewer in a subprocess, and drive it with Chromium."""

import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from pdl1_assets.demo.cell_reader import get_true_answer
from pdl1_assets_tests.processes import (
    find_free_port,
    is_listening,
    require_program,
    start_process,
    wait_until,
)

GALLERY_KEYS = {
    ("tumor", True): "q",
    ("tumor", False): "a",
    ("immune", True): "w",
    ("immune", False): "s",
    ("stromal", None): "d",
    ("not_a_cell", None): "x",
}
TIMEOUT_MS = 40_000
expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def start_viewer(environment=None):
    """Start the viewer and yield its base URL."""
    port = find_free_port()
    with start_process(sys.executable, "-m", "pdl1_assets.viewer", "--port", port, environment=environment):
        wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        yield browser
        browser.close()


@contextmanager
def open_browser_page(browser, base_url):
    """Yield a page in a new context. Fail on a script error, HTTP 5xx, or a request outside `base_url`."""
    errors = []
    with browser.new_context(base_url=base_url, viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda r: r.url.startswith((base_url, "blob:", "data:")) or errors.append(r.url))
        page.on("response", lambda response: response.status >= 500 and errors.append(response.url))
        yield page
    assert not errors


def get_screen_point(page, x_px, y_px):
    """Return the screen coordinates of slide pixel (`x_px`, `y_px`) after the viewer's animation ends."""
    return page.evaluate(
        """async (point) => {
            const { stage } = await import("/static/slide.js");
            await stage.opened;
            stage.viewer.viewport.applyConstraints(true);
            while (stage.viewer.isAnimating()) await new Promise(requestAnimationFrame);
            const [{ x, y }, corner] = [stage.screenPoint(point), stage.canvas.getBoundingClientRect()];
            return [x + corner.x, y + corner.y];
        }""",
        [float(x_px), float(y_px)],
    )


def draw_box(page, left, top, right, bottom):
    start, *corners = (
        get_screen_point(page, *point)
        for point in [(left, top), (right, top), (right, bottom), (left, bottom)]
    )
    page.mouse.move(*start)
    page.mouse.down()
    for corner in corners:
        page.mouse.move(*corner, steps=3)
    page.mouse.up()


def answer_gallery_cells(page, sample, true_cells):
    """Press the key of the true answer for each cell of `sample`, once the gallery shows it."""
    for cell in sample:
        page.wait_for_function(
            "(id) => document.querySelector(`main[data-state=cell][data-cell-id='${id}']`)",
            arg=cell["cell_id"],
        )
        page.keyboard.press(GALLERY_KEYS[get_true_answer(true_cells, *cell["centre_um"])])


def enter_user_name(page, name):
    page.locator("#name-dialog input").fill(name)
    page.get_by_role("button", name="Continue").click()
