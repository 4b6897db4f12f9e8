// Draw freehand with the tool of a toolbar button: `data-role` draws a region, and `data-teach` selects cells.

import { ROLE_COLORS } from "./layers.js";
import { showMessage } from "./messages.js";
import { strokeOutline, createPolygonPath } from "./stage.js";
import { getClassColor } from "./teaching.js";

const MIN_STEP_PIXELS = 3;
const MIN_POINTS = 4;
const PROMPTS = {
  exclude: "what to leave out",
  include: "the stain that is specific",
  tumor: "the tumour",
  control: "the control tissue",
};

export class Lasso {
  #tool = null;
  #points = [];
  #surface = Object.assign(document.createElement("div"), { className: "lasso", hidden: true });

  /** A region stays visible until the promise from `onDrawn(role, points)` resolves, and then its tool ends. */
  constructor(stage, { onDrawn, onTaught }) {
    this.stage = stage;
    const surface = this.#surface;
    stage.viewer.canvas.append(surface);
    stage.painters.push((context, pixelSize) => {
      if (!this.#points.length) return;
      const color = ROLE_COLORS[this.#tool.role] ?? getClassColor(this.#tool.teach);
      strokeOutline(context, createPolygonPath(this.#points), pixelSize, color, [7, 4]);
    });
    // Wheel events still reach the image, so zooming works while the tool is active.
    surface.addEventListener("pointerdown", (event) => {
      event.stopPropagation();
      if (event.button === 0) surface.setPointerCapture(event.pointerId);
      this.#addPoint(event);
    });
    surface.addEventListener("pointermove", (event) => this.#addPoint(event));
    surface.addEventListener("pointercancel", () => this.selectTool(null));
    surface.addEventListener("pointerup", async (event) => {
      event.stopPropagation();
      const points = this.#points;
      if (this.#tool?.teach && points.length) {
        this.#points = [];
        return onTaught(this.#tool.teach, points.length < MIN_POINTS ? points.slice(0, 1) : points);
      }
      if (points.length < MIN_POINTS) return this.selectTool(this.#tool);
      surface.hidden = true;
      await onDrawn(this.#tool.role, points);
      this.#setTool(null);
    });
  }

  /** `tool` is `{ role }`, `{ teach }` or null. */
  selectTool(tool) {
    this.#setTool(tool);
    if (tool?.teach) showMessage("Click cells of this class, or draw around them. Esc ends it.");
    else showMessage(tool ? `Hold the mouse button down and draw around ${PROMPTS[tool.role]}. Esc cancels.` : "");
  }

  updateButtons() {
    for (const button of document.querySelectorAll("[data-role], [data-teach]")) {
      button.ariaPressed = button.dataset.role === this.#tool?.role && button.dataset.teach === this.#tool?.teach;
    }
  }

  #setTool(tool) {
    this.#tool = tool;
    this.#points = [];
    this.#surface.hidden = !tool;
    this.updateButtons();
    this.stage.paint();
  }

  #addPoint({ pointerId, offsetX, offsetY }) {
    if (!this.#tool || !this.#surface.hasPointerCapture(pointerId)) return;
    const { width, height } = this.stage.image;
    const [x, y] = this.stage.toSlidePoint(offsetX, offsetY);
    const point = [Math.min(Math.max(x, 0), width), Math.min(Math.max(y, 0), height)];
    const last = this.#points.at(-1);
    if (last && Math.hypot(point[0] - last[0], point[1] - last[1]) * this.stage.scale < MIN_STEP_PIXELS) return;
    this.#points.push(point);
    this.stage.paint();
  }
}
