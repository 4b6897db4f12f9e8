// The user's name, the blind-reading cookie and the dialogs of every page.

const COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600;

function setCookie(cookie, value) {
  document.cookie = `pdl1_${cookie}=${encodeURIComponent(value)}; path=/; samesite=lax; max-age=${value ? COOKIE_MAX_AGE_SECONDS : 0}`;
}

/** Prompt for the user's name if it is not set. Resolves to whether it is set afterwards. */
export async function ensureName() {
  if (document.body.dataset.name) return true;
  const dialog = document.getElementById("name-dialog");
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return Boolean(document.body.dataset.name);
}

document.addEventListener("click", async ({ target }) => {
  target.closest("[data-closes]")?.closest("dialog").close();
  const opener = target.closest("[data-opens]");
  if (opener && (!("needsName" in opener.dataset) || (await ensureName()))) {
    document.getElementById(opener.dataset.opens).showModal();
  }
});

export async function saveName(text) {
  const name = text.trim();
  setCookie("name", name);
  document.body.dataset.name = name;
  document.querySelector("#user-name span")?.replaceChildren(name);
  await fetch("/blind/name", { method: "POST", keepalive: true });
}

document.querySelector("#name-dialog form")?.addEventListener("submit", ({ target }) => saveName(target.person.value));

document.getElementById("leave-blind")?.addEventListener("click", () => {
  setCookie("blind_round", "");
  location.reload();
});

// Reload a page restored from the back/forward cache: its scores may now be hidden or outdated.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  document.body.hidden = true;
  location.reload();
});
