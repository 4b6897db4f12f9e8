// The popup with a clicked cell's measurements, and its class or the reason why TPS* does or does not count it.

import { strokeOutline, createPolygonPath } from "./stage.js";

const GAP_PIXELS = 16;

export class CellCard {
  hasCells = false;
  #cell = null;
  #card = document.getElementById("cell-card");

  constructor(stage) {
    this.stage = stage;
    stage.painters.push((context, pixelSize) => this.#paint(context, pixelSize));
    stage.viewer.addHandler("canvas-click", async ({ quick, position }) => {
      if (!quick || !this.hasCells) return;
      const [x, y] = stage.toSlidePoint(position.x, position.y);
      const response = await fetch(`${stage.baseUrl}/cell?x=${x}&y=${y}`);
      this.show(response.ok ? await response.json() : null);
    });
  }

  show(cell) {
    this.#cell = cell;
    this.#card.hidden = !cell;
    if (cell) {
      const scheme = document.querySelector("[data-scheme]:not([hidden])");
      const legend = [...scheme.querySelectorAll("input")].find(({ name }) => cell.kinds.includes(name));
      const isClassed = scheme.dataset.scheme === "classes";
      const source = cell.labelled ? "A reader gave this class." : "The classifier gave this class.";
      const fields = {
        status: legend?.dataset.title ?? "Reload the page",
        area: `${cell.area_um2.toFixed(1)} µm²`,
        brown: cell.brown_fraction.toFixed(3),
        intensity: cell.intensity?.toString(),
        probability: isClassed && !cell.labelled && cell.tumor_probability?.toFixed(2),
        reason: isClassed && cell.in_roi ? source : cell.exclusion_reason ?? `A cell is positive above a brown fraction of ${scheme.dataset.threshold}.`,
      };
      for (const [name, text] of Object.entries(fields)) {
        const field = this.#card.querySelector(`[data-field=${name}]`);
        field.textContent = text;
        if (field.matches("dd")) field.hidden = field.previousElementSibling.hidden = !text;
      }
      this.#card.querySelector(".swatch").className = `swatch ${legend?.name}`;
    }
    this.stage.paint();
  }

  #paint(context, pixelSize) {
    if (!this.#cell) return;
    strokeOutline(context, createPolygonPath(this.#cell.outline_px), pixelSize, "#000");
    const vertices = this.#cell.outline_px.map((vertex) => this.stage.screenPoint(vertex));
    const xs = vertices.map(({ x }) => x);
    const { clientWidth, clientHeight } = this.stage.canvas;
    const { offsetWidth, offsetHeight, style } = this.#card;
    const right = Math.max(...xs) + GAP_PIXELS;
    style.left = `${right + offsetWidth < clientWidth ? right : Math.min(...xs) - GAP_PIXELS - offsetWidth}px`;
    style.top = `${Math.min(Math.max(vertices[0].y - 24, GAP_PIXELS), clientHeight - offsetHeight - GAP_PIXELS)}px`;
  }
}
