// The blind slide page: the image, and the form for the reader's own score.

import { setUpNavigation } from "./navigation.js";
import { postJson } from "./requests.js";
import { Stage } from "./stage.js";

const image = JSON.parse(document.querySelector("main").dataset.image);
const form = document.querySelector("form.read");
const dialog = document.getElementById("confirm-dialog");
const confirmation = dialog.querySelector("form");
let pendingRead;

if (image) new Stage(image, location.pathname);
setUpNavigation();

/** Runs `submit` when `target` is submitted, and shows its error in that form. */
function handleSubmit(target, submit) {
  const problem = target.querySelector(".problem");
  target.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (target.ariaBusy === "true") return;
    target.ariaBusy = problem.hidden = true;
    await submit(event.submitter).catch((error) => Object.assign(problem, { textContent: error.message, hidden: false }));
    target.ariaBusy = false;
  });
}

handleSubmit(form, async () => {
  const read = Object.fromEntries(new FormData(form));
  const preview = await (await postJson("preview", read)).json();
  pendingRead = { ...read, replaces: preview.replaces };
  for (const output of dialog.querySelectorAll("output")) output.value = preview[output.name] ?? "";
  document.getElementById("replaces").hidden = preview.replaces === null;
  document.getElementById("not-blind").hidden = preview.isBlind;
  confirmation.querySelector(".problem").hidden = true;
  dialog.showModal();
});

handleSubmit(confirmation, async (submitter) => {
  await postJson("read", pendingRead);
  if (submitter.value === "next") location.assign(document.getElementById("next").href || "..");
  else location.reload();
});

// The score field takes keys only on request, and loses them to the image, because digits are also zoom keys.
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat) event.preventDefault();
  if (event.key === "Escape") form.score.blur();
  if (event.key.toLowerCase() !== "s" || event.ctrlKey || event.metaKey || event.target.closest("dialog, form")) return;
  event.preventDefault();
  form.score.select();
  form.score.focus();
}, { capture: true });
for (const type of ["pointerdown", "wheel"]) {
  document.querySelector(".stage").addEventListener(type, () => form.score.blur(), { capture: true, passive: true });
}
