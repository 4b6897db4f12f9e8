// The zoomable image, its scale bar and an overlay canvas. Positions are full-resolution pixels.

import { showMessage } from "./messages.js";

const MICRONS_PER_PIXEL_AT_1X = 10;
const MAX_MAGNIFICATION = 100;
const SCALE_BAR_PIXELS = 104;

export class Stage {
  /** Callbacks `(context, pixelSize)`. `context` uses slide pixels; `pixelSize` is a screen pixel in that unit. */
  painters = [];

  constructor(image, baseUrl) {
    this.image = image;
    this.baseUrl = baseUrl;
    const aspect = Math.min(Math.max(image.width / image.height, 0.6), 1.8);
    this.viewer = OpenSeadragon({
      id: "slide-image",
      // The canvas drawer needs no GPU, which a remote desktop may lack.
      drawer: "canvas",
      tileSources: this.createTileSource(
        [image.width, image.height],
        (tile) => `picture/${tile}.jpg?geometry=${image.geometry}`,
      ),
      showNavigationControl: false,
      showNavigator: true,
      navigatorPosition: "BOTTOM_RIGHT",
      navigatorWidth: 124 * Math.sqrt(aspect),
      navigatorHeight: 124 / Math.sqrt(aspect),
      navigatorAutoFade: false,
      navigatorOpacity: 1,
      navigatorBackground: "white",
      navigatorDisplayRegionColor: "#1f5f99",
      animationTime: 0.45,
      zoomPerScroll: 1.4,
      minZoomImageRatio: 0.7,
      maxZoomPixelRatio: (image.mpp * MAX_MAGNIFICATION * devicePixelRatio) / MICRONS_PER_PIXEL_AT_1X,
      maxTilesPerFrame: 6,
      immediateRender: true,
      gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
    });
    this.canvas = Object.assign(document.createElement("canvas"), { className: "overlay" });
    this.viewer.canvas.append(this.canvas);
    this.opened = new Promise((resolve) => this.viewer.addOnceHandler("open", resolve));
    this.viewer.addHandler("update-viewport", () => this.paint());
    // OpenSeadragon's other keys rotate and flip the image, which the overlays do not support.
    this.viewer.addHandler("canvas-key", (event) => {
      event.preventDefaultAction = !/^(Arrow|[-+=]$)/.test(event.originalEvent.key);
    });
    this.viewer.addHandler("tile-load-failed", () => {
      showMessage("Part of the image or of a layer could not be loaded. Reload the page.", { seconds: 8, failed: true });
    });
    this.viewer.addOnceHandler("tile-drawn", () => performance.mark("first picture"));
    for (const button of document.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.setMagnification(button.dataset.zoom));
    }
  }

  createTileSource([width, height], getTilePath) {
    const { tileSize } = this.image;
    const maxLevel = Math.ceil(Math.log2(Math.max(width, height)));
    const minLevel = Math.min(Math.log2(tileSize), maxLevel);
    const getTileUrl = (level, x, y) => `${this.baseUrl}/${getTilePath(`${maxLevel - level}/${x}/${y}`)}`;
    return { width, height, tileSize, minLevel, maxLevel, getTileUrl };
  }

  /** Screen pixels per slide pixel. */
  get scale() {
    const { viewport } = this.viewer;
    return (viewport.getZoom(true) * viewport.getContainerSize().x) / this.image.width;
  }

  toSlidePoint(x, y) {
    const point = this.viewer.viewport.pointFromPixel(new OpenSeadragon.Point(x, y), true);
    return [point.x * this.image.width, point.y * this.image.width];
  }

  screenPoint([x, y]) {
    return this.viewer.viewport.pixelFromPoint(new OpenSeadragon.Point(x, y).divide(this.image.width), true);
  }

  setMagnification(magnification) {
    const { viewport } = this.viewer;
    if (magnification === "fit") return viewport.goHome();
    const scale = (this.image.mpp * magnification) / MICRONS_PER_PIXEL_AT_1X;
    viewport.zoomTo((scale * this.image.width) / viewport.getContainerSize().x);
  }

  paint() {
    const { canvas, scale } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    context.reset();
    const origin = this.screenPoint([0, 0]);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(scale, 0, 0, scale, origin.x, origin.y);
    context.lineJoin = "round";
    for (const painter of this.painters) {
      context.save();
      painter(context, 1 / scale);
      context.restore();
    }
    this.#showScale(this.image.mpp / scale);
  }

  #showScale(micronsPerPixel) {
    const maxMicrons = SCALE_BAR_PIXELS * micronsPerPixel;
    const decade = 10 ** Math.floor(Math.log10(maxMicrons));
    const microns = decade * [5, 2, 1].find((step) => step * decade <= maxMicrons);
    const [label, bar] = document.getElementById("scale-bar").children;
    label.textContent = microns < 1000 ? `${microns} µm` : `${microns / 1000} mm`;
    bar.style.width = `${microns / micronsPerPixel}px`;
    for (const button of document.querySelectorAll("[data-zoom]")) {
      const ratio = (button.dataset.zoom * micronsPerPixel) / MICRONS_PER_PIXEL_AT_1X;
      button.ariaPressed = Math.abs(ratio - 1) < 0.02;
    }
  }
}

/** Stroke `path` with a white border, visible on any tissue. `pixelSize` is a screen pixel in slide pixels. */
export function strokeOutline(context, path, pixelSize, color, dashes = []) {
  context.lineWidth = 4 * pixelSize;
  context.strokeStyle = "#ffffffd0";
  context.setLineDash([]);
  context.stroke(path);
  context.lineWidth = 2 * pixelSize;
  context.strokeStyle = color;
  context.setLineDash(dashes.map((length) => length * pixelSize));
  context.stroke(path);
}

export function createPolygonPath(points) {
  return new Path2D(`M${points.join(" ")}Z`);
}
