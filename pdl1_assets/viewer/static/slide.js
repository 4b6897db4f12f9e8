// The slide page: connects the image, the layers, the drawing tools and the review panel.

import { CellCard } from "./cell-card.js";
import { Lasso } from "./lasso.js";
import { Layers } from "./layers.js";
import { showMessage } from "./messages.js";
import { setUpNavigation } from "./navigation.js";
import { ReviewPanel } from "./review-panel.js";
import { Stage } from "./stage.js";
import { Teaching } from "./teaching.js";
import { ensureName } from "./user-session.js";

const baseUrl = location.pathname;
const image = JSON.parse(document.querySelector("main").dataset.image);
const panel = document.getElementById("review");
const tools = document.getElementById("tools");

export const stage = image && new Stage(image, baseUrl);
const layers = stage && new Layers(stage);
const cellCard = stage && new CellCard(stage);
const teaching = stage && new Teaching(stage, (values) => applyEdit("teach", values));
const lasso = stage && new Lasso(stage, {
  onDrawn: (role, points) => applyEdit("draw", { role, points }),
  onTaught: (cellClass, points) => teaching.add(cellClass, points),
});
let editQueue = Promise.resolve();
const reviewPanel = new ReviewPanel(panel, async (review) => {
  if (!stage) return;
  tools.innerHTML = review.tools;
  if (matchMedia("(max-width: 680px)").matches) tools.querySelector(".layers")?.removeAttribute("open");
  lasso.updateButtons();
  await layers.show(review.layers);
  cellCard.hasCells = Boolean(review.layers.cells);
  cellCard.show(null);
});

function getDisplayedScore() {
  const provisional = document.getElementById("provisional");
  return document.getElementById("score")?.textContent ?? (provisional ? `a provisional ${provisional.textContent}` : "no usable score");
}

/** Edits run one after another, since each needs the version that the previous one left. */
function applyEdit(action, values) {
  editQueue = editQueue.then(() => sendEdit(action, values));
  return editQueue;
}

async function sendEdit(action, values) {
  if (!(await ensureName())) return;
  const previousScore = getDisplayedScore();
  panel.ariaBusy = true;
  showMessage("Scoring again…");
  const failure = await reviewPanel.post(action, values).then(() => null, (error) => error.message);
  await reviewPanel.refresh();
  const summary = previousScore === getDisplayedScore() ? `Scored again: still ${previousScore}.` : `Scored again: from ${previousScore} to ${getDisplayedScore()}.`;
  showMessage(failure ?? summary, { seconds: 8, failed: Boolean(failure) });
}

document.addEventListener("click", async ({ target }) => {
  const tool = target.closest("[data-role], [data-teach]");
  if (tool && (tool.dataset.teach || panel.ariaBusy !== "true") && (await ensureName())) {
    lasso.selectTool(tool.ariaPressed === "true" ? null : { ...tool.dataset });
    if (tool.dataset.teach) layers.showClasses();
  }
  const action = target.closest("[data-edit]")?.dataset.edit;
  if (action && panel.ariaBusy !== "true") applyEdit(action);
});

setUpNavigation({
  e: "[data-role=exclude]", i: "[data-role=include]", t: "[data-role=tumor]", c: "[data-role=control]",
  a: "[data-teach=tumor]", s: "[data-teach=immune]", d: "[data-teach=stromal]", x: "[data-teach=not_a_cell]",
  r: "#open-gallery",
});

addEventListener("keydown", (event) => {
  if (event.target.closest("dialog, form") || event.altKey) return;
  const key = event.key.toLowerCase();
  const isTeaching = Boolean(document.querySelector("[data-teach][aria-pressed=true]"));
  if (event.ctrlKey || event.metaKey) {
    const action = isTeaching ? "undo-teaching" : "undo";
    if (key === "z" && !event.shiftKey) document.querySelector(`[data-edit=${action}]`)?.click();
  } else if (key === "escape" && (isTeaching || panel.ariaBusy !== "true")) {
    lasso?.selectTool(null);
    cellCard?.show(null);
  } else if (key === " " && !event.target.matches(":is(button, summary, input):focus-visible")) {
    event.preventDefault();
    layers?.setHidden(true);
  }
}, { capture: true });
addEventListener("keyup", ({ key }) => key === " " && layers?.setHidden(false), { capture: true });
addEventListener("blur", () => layers?.setHidden(false));
// Remove focus after a click, so that Space hides the layers instead of pressing the button again.
addEventListener("click", ({ detail, target }) => detail && target.closest(".float") && setTimeout(() => {
  if (document.activeElement.closest(".float")) document.activeElement.blur();
}));

reviewPanel.refresh();
