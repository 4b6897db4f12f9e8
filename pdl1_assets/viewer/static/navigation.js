// A slide page's keyboard shortcuts, and its links to the previous and next slide of the list.

const ZOOM_SHORTCUTS = Object.fromEntries(["fit", 5, 10, 20, 40].map((zoom, key) => [key, `[data-zoom="${zoom}"]`]));

/** `extraShortcuts` maps further keys to the selector of the element that each one clicks. */
export function setUpNavigation(extraShortcuts = {}) {
  const shortcuts = { n: "#next", p: "#previous", ...ZOOM_SHORTCUTS, ...extraShortcuts };
  addEventListener("keydown", (event) => {
    if (event.target.closest("dialog, form") || event.altKey || event.ctrlKey || event.metaKey) return;
    const selector = shortcuts[event.key.toLowerCase()];
    if (selector) document.querySelector(selector)?.click();
  }, { capture: true });

  const paths = JSON.parse(sessionStorage.getItem(`order ${document.body.dataset.blindRound}`)) ?? [];
  const index = paths.indexOf(location.pathname);
  for (const [id, path] of [["previous", paths[index - 1]], ["next", paths[index + 1]]]) {
    if (index >= 0 && path) document.getElementById(id).href = path;
  }
}
