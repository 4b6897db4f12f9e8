// Teach cells' classes by click or lasso. Selections that are made during a refit go into the next one.

import { createPolygonPath, strokeOutline } from "./stage.js";

const MARKER_RADIUS_PIXELS = 8;

export class Teaching {
  /** `{ cellClass, points }` for each selection that the overlay does not show yet. */
  #pending = [];

  /** `onTeach(values)` sends one request, and resolves when the page shows its outcome. */
  constructor(stage, onTeach) {
    this.stage = stage;
    this.onTeach = onTeach;
    stage.painters.push((context, pixelSize) => {
      for (const { cellClass, points } of this.#pending) {
        const path = createPolygonPath(points);
        if (points.length === 1) {
          path.moveTo(points[0][0] + MARKER_RADIUS_PIXELS * pixelSize, points[0][1]);
          path.arc(...points[0], MARKER_RADIUS_PIXELS * pixelSize, 0, 2 * Math.PI);
        }
        strokeOutline(context, path, pixelSize, getClassColor(cellClass));
      }
    });
  }

  async add(cellClass, points) {
    this.#pending.push({ cellClass, points });
    this.stage.paint();
    if (this.#pending.length > 1) return;
    while (this.#pending.length) {
      const batchClass = this.#pending[0].cellClass;
      const end = this.#pending.findIndex((selection) => selection.cellClass !== batchClass);
      const batch = this.#pending.slice(0, end < 0 ? undefined : end);
      await this.onTeach({ cell_class: batchClass, selections: batch.map((selection) => selection.points) });
      this.#pending.splice(0, batch.length);
      this.stage.paint();
    }
  }
}

export function getClassColor(cellClass) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${cellClass}`);
}
