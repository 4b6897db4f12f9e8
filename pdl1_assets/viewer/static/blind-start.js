// The form that asks a blind reader for their name and round.

import { saveName } from "./user-session.js";

const form = document.querySelector("form.read");
const getRoundPath = () => `/blind/${form.round.valueAsNumber || 1}/`;

function showRoundUrl() {
  document.getElementById("round-url").textContent = location.origin + getRoundPath();
}

form.addEventListener("input", showRoundUrl);
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!form.person.readOnly) await saveName(form.person.value);
  if (location.pathname.startsWith(getRoundPath())) location.reload();
  else location.assign(getRoundPath());
});
showRoundUrl();
