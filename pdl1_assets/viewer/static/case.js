// The case page's sign forms.

import { postJson } from "./requests.js";

document.querySelector("main").addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  submitter.disabled = true;
  try {
    await postJson(form.dataset.action, Object.fromEntries(new FormData(form)));
    location.reload();
  } catch (error) {
    Object.assign(form.querySelector(".problem"), { textContent: error.message, hidden: false });
    submitter.disabled = false;
  }
});
