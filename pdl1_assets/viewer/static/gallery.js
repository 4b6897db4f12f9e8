// The review gallery. A key shows the next cell at once: its images are preloaded, and answers are saved in the background.

import { postJson } from "./requests.js";
import { ensureName } from "./user-session.js";

const PRELOAD_COUNT = 6;
const RECENT_COUNT = 8;
const KEY_ALIASES = { backspace: "z" };

const main = document.querySelector("main");
const problem = main.querySelector(":scope > .problem");
const figures = [...main.querySelectorAll("figure")];
const answerButtons = [...main.querySelectorAll("[data-class]")];
const imagesByCellId = new Map();

let cells = [];
/** The cell that an answer applies to. It is null until its images are on the screen. */
let shownCell = null;
let saveQueue = Promise.resolve();
let unsavedCount = 0;
let needsRescore = false;
/** Incremented on each change of view, so that a slow earlier one does not replace it. */
let viewId = 0;

function setState(state, busyText = "") {
  main.dataset.state = state;
  document.getElementById("busy").textContent = busyText;
  if (state !== "cell") shownCell = null;
}

function showError(error) {
  viewId++;
  Object.assign(problem, { textContent: `${error.message} Reload the page to go on from the last saved answer.`, hidden: false });
  setState("failed");
}

function getCropUrl({ centre_um: [x, y] }, figure) {
  return `${location.pathname}/crop.jpg?x_um=${x}&y_um=${y}&side_um=${figure.dataset.sideUm}`;
}

function loadImages(cell) {
  if (!imagesByCellId.has(cell.cell_id)) {
    const images = Promise.all(figures.map(async (figure) => {
      const image = Object.assign(new Image(), { src: getCropUrl(cell, figure), alt: "" });
      await image.decode();
      return image;
    }));
    // A failed preload is tried again when its cell is due.
    images.catch(() => imagesByCellId.delete(cell.cell_id));
    imagesByCellId.set(cell.cell_id, images);
  }
  return imagesByCellId.get(cell.cell_id);
}

function createRecentItem(cell) {
  const item = Object.assign(document.createElement("li"), { className: cell.cell_class });
  const label = answerButtons.find((button) => button.dataset.class === cell.cell_class).querySelector("span").firstChild.textContent.trim();
  item.style.backgroundImage = `url("${getCropUrl(cell, figures[0])}")`;
  item.append(Object.assign(document.createElement("span"), { textContent: label + (cell.positive === null ? "" : cell.positive ? " +" : " −") }));
  return item;
}

async function showNext() {
  const id = ++viewId;
  const answered = cells.filter((cell) => cell.cell_class);
  const unanswered = cells.filter((cell) => !cell.cell_class);
  const [cell] = unanswered;
  shownCell = null;
  Object.assign(main.querySelector("progress"), { max: cells.length || 1, value: answered.length });
  document.getElementById("position").value = cell ? `${answered.length + 1} of ${cells.length}` : `${cells.length} answered`;
  if (!cell) return showResult(id);
  unanswered.slice(0, PRELOAD_COUNT).forEach(loadImages);
  const images = await loadImages(cell).catch(() => {
    throw new Error("The cell's image could not be loaded.");
  });
  if (id !== viewId) return;
  figures.forEach((figure, index) => figure.querySelector("img").replaceWith(images[index]));
  for (const polygon of main.querySelectorAll("polygon")) polygon.setAttribute("points", cell.outline_um.join(" "));
  document.getElementById("recent").replaceChildren(...answered.slice(-RECENT_COUNT).reverse().map(createRecentItem));
  main.querySelector(".keys [data-action=undo]").disabled = !answered.length;
  setState("cell");
  shownCell = cell;
  main.dataset.cellId = cell.cell_id;
}

async function rescore() {
  setState("busy", "Computing the score…");
  await saveQueue;
  const { html } = await (await postJson("result", {})).json();
  needsRescore = false;
  return html;
}

async function showResult(id) {
  const html = await rescore();
  if (id !== viewId) return;
  document.getElementById("result").innerHTML = html;
  setState("result");
}

/** After a failure `saveQueue` stays rejected, so no later answer is stored out of order. */
function saveAnswer(cell, cellClass, positive) {
  Object.assign(cell, { cell_class: cellClass, positive });
  unsavedCount++;
  needsRescore = true;
  saveQueue = saveQueue.then(() => postJson("answer", { cell_id: cell.cell_id, cell_class: cellClass, positive })).finally(() => unsavedCount--);
  return Promise.all([saveQueue, showNext()]);
}

async function loadSample(extend) {
  if (!(await ensureName())) return;
  setState("busy", "Drawing the cells…");
  cells = await (await postJson("sample", { extend })).json();
  await showNext();
  if (extend && main.dataset.state === "result") {
    main.querySelector("[data-action=extend]").replaceWith("No cell is left to draw.");
  }
}

const ACTIONS = {
  start: () => loadSample(false),
  extend: () => loadSample(true),
  undo() {
    const cell = cells.findLast((candidate) => candidate.cell_class);
    if (cell) return saveAnswer(cell, null, null);
  },
  async leave() {
    viewId++;
    if (needsRescore && main.dataset.state !== "failed") await rescore();
    location.assign(document.getElementById("leave").href);
  },
};

async function runAction({ action, class: cellClass, positive }) {
  if (action) await ACTIONS[action]();
  else if (shownCell) await saveAnswer(shownCell, cellClass, JSON.parse(positive));
}

main.addEventListener("click", (event) => {
  const button = event.target.closest("button, #leave");
  if (!button) return;
  event.preventDefault();
  button.blur();
  button.animate({ backgroundColor: ["#bcd5ee", getComputedStyle(button).backgroundColor] }, 250);
  runAction(button.id === "leave" ? { action: "leave" } : button.dataset).catch(showError);
});

addEventListener("keydown", (event) => {
  const key = KEY_ALIASES[event.key.toLowerCase()] ?? event.key.toLowerCase();
  const hasModifier = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (hasModifier || event.target.closest("dialog") || (["enter", " "].includes(key) && event.target.closest("a, button, summary"))) return;
  const candidates = main.querySelectorAll(`#${main.dataset.state} [data-key]`);
  const button = key === "escape" ? document.getElementById("leave") : [...candidates].find(({ dataset }) => dataset.key === key);
  if (key === " ") main.classList.add("bare");
  if (key === " " || button) event.preventDefault();
  // A held key must not answer the cells that follow.
  if (!event.repeat) button?.click();
});
for (const type of ["keyup", "blur"]) addEventListener(type, ({ key = " " }) => key === " " && main.classList.remove("bare"));
addEventListener("beforeunload", (event) => unsavedCount && event.preventDefault());

if ("hasSample" in main.dataset) {
  const extend = location.hash === "#extend";
  history.replaceState(null, "", location.pathname);
  loadSample(extend).catch(showError);
}
