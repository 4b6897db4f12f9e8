// The image overlays. Cells and stain are tiles from the server; regions are drawn on the canvas.

import { strokeOutline } from "./stage.js";

export const ROLE_COLORS = { exclude: "#c81e1e", include: "#00754a", tumor: "#18222e", tissue: "#18222e", control: "#7a2fc0" };
const MIN_LABELLED_WIDTH_PIXELS = 60;

function createHatchPattern(color, background, isAscending) {
  const context = new OffscreenCanvas(10, 10).getContext("2d");
  context.fillStyle = background;
  context.fillRect(0, 0, 10, 10);
  context.strokeStyle = color;
  context.stroke(new Path2D(isAscending ? "M0,10L10,0" : "M0,0L10,10"));
  return context.createPattern(context.canvas, "repeat");
}

export class Layers {
  #layerData = {};
  #paths = {};
  #drawn = [];
  #tileLayers = new Map();
  #isHidden = false;
  /** The checkbox states that the user set, persisted across slides. */
  #checkboxStates = JSON.parse(sessionStorage.getItem("layers")) ?? {};
  #hatchPatterns = {
    leftOut: createHatchPattern("#374151", "#ffffff80", true),
    artefacts: createHatchPattern("#d6330a", "#d6330a1c", false),
    nonSpecific: createHatchPattern("#0b57d0", "#0b57d01c", true),
  };

  constructor(stage) {
    this.stage = stage;
    stage.painters.push((context, pixelSize) => this.#paint(context, pixelSize));
    document.getElementById("tools").addEventListener("change", ({ target }) => {
      this.#checkboxStates[target.name] = target.checked;
      sessionStorage.setItem("layers", JSON.stringify(this.#checkboxStates));
      this.#update();
    });
  }

  async show(layerData) {
    for (const checkbox of document.querySelectorAll(".layers input")) checkbox.checked = this.#checkboxStates[checkbox.name] ?? checkbox.checked;
    if (layerData.cells) this.#showCounts();
    this.#layerData = layerData;
    this.#paths = Object.fromEntries(Object.entries(layerData.tiles).map(([name, path]) => [name, new Path2D(path)]));
    this.#drawn = layerData.drawn.map((region) => ({ ...region, path: new Path2D(region.path) }));
    await this.stage.opened;
    this.#update();
  }

  /** On a slide that also has TPS* calls, shows the classes instead. */
  showClasses() {
    document.querySelector(".layers [name=classes]:not(:checked)")?.click();
  }

  async #showCounts() {
    const outputs = document.querySelectorAll("[data-count]");
    const response = await fetch(`${this.stage.baseUrl}/cells/counts`).catch(() => null);
    const counts = response?.ok ? await response.json() : {};
    for (const output of outputs) output.textContent = counts[output.dataset.count]?.toLocaleString("en") ?? "";
  }

  setHidden(isHidden) {
    this.#isHidden = isHidden;
    for (const { image } of this.#tileLayers.values()) image?.setOpacity(isHidden ? 0 : 1);
    this.stage.paint();
  }

  #isEnabled(name) {
    return Boolean(document.querySelector(`.layers input[name=${name}]:checked`));
  }

  #update() {
    const { cells, stain } = this.#layerData;
    const schemes = document.querySelectorAll("[data-scheme]");
    for (const scheme of schemes) scheme.hidden = schemes.length > 1 && (scheme.dataset.scheme === "classes") !== this.#isEnabled("classes");
    const kinds = [...document.querySelectorAll("[data-scheme]:not([hidden]) input:checked")].map(({ name }) => `kind=${name}`);
    this.#showTiles("stain", stain && this.#isEnabled("stain") ? `version=${stain}` : null);
    this.#showTiles("cells", cells && kinds.length ? `version=${cells}&${kinds.join("&")}` : null);
    this.stage.paint();
  }

  #showTiles(name, query) {
    const { viewer, image } = this.stage;
    const previous = this.#tileLayers.get(name);
    if (previous?.query === query) return;
    if (previous?.image) viewer.world.removeItem(previous.image);
    const layer = { query };
    this.#tileLayers.set(name, layer);
    if (!query) return;
    viewer.addTiledImage({
      tileSource: this.stage.createTileSource(image.overlaySize, (tile) => `${name}/${tile}.png?${query}`),
      index: name === "stain" ? 1 : undefined,
      success: ({ item }) => {
        layer.image = item;
        if (this.#tileLayers.get(name) !== layer) viewer.world.removeItem(item);
      },
    });
  }

  #paint(context, pixelSize) {
    if (this.#isHidden) return;
    for (const [name, pattern] of Object.entries(this.#hatchPatterns)) {
      if (!this.#paths[name] || !this.#isEnabled(name)) continue;
      pattern.setTransform(new DOMMatrix().scale(pixelSize));
      context.fillStyle = pattern;
      context.fill(this.#paths[name], "evenodd");
    }
    if (this.#paths.roi && this.#isEnabled("roi")) strokeOutline(context, this.#paths.roi, pixelSize, "#00754a");
    if (this.#paths.doubtful && this.#isEnabled("doubtful")) strokeOutline(context, this.#paths.doubtful, pixelSize, "#d1008f");
    if (!this.#isEnabled("drawn")) return;
    for (const region of this.#drawn) {
      strokeOutline(context, region.path, pixelSize, ROLE_COLORS[region.role], [7, 4]);
      if (region.width > MIN_LABELLED_WIDTH_PIXELS * pixelSize) drawLabel(context, region, pixelSize);
    }
  }
}

function drawLabel(context, region, pixelSize) {
  context.save();
  context.transform(pixelSize, 0, 0, pixelSize, ...region.labelAt);
  Object.assign(context, { font: "600 12px Inter", textAlign: "center", fillStyle: ROLE_COLORS[region.role] });
  const width = context.measureText(region.label).width + 16;
  context.beginPath();
  context.roundRect(-width / 2, -11, width, 22, 11);
  context.fill();
  context.fillStyle = "white";
  context.fillText(region.label, 0, 4);
  context.restore();
}
