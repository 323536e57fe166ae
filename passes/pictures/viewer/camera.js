// Pans and zooms the scene, by pointer, by wheel and on request.

class Camera {
  static MARGIN = 24;
  x = 0;
  y = 0;
  scale = 1;
  dragged = false; // The last press moved the picture, so it was no click.
  #pointers = new Map();

  constructor(canvas, scene) {
    this.canvas = canvas;
    this.scene = scene;
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#pointers.set(event.pointerId, event);
      this.dragged = false;
    });
    addEventListener("pointermove", (event) => this.#onMove(event));
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, (event) => this.#pointers.delete(event.pointerId));
    }
  }

  get view() {
    return this.canvas.getBoundingClientRect();
  }

  pan(dx, dy) {
    this.x += dx;
    this.y += dy;
    this.scene.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  // The point of the canvas at (x, y) stays where it is.
  zoom(factor, x = this.view.width / 2, y = this.view.height / 2) {
    const old = this.scale;
    this.scale = Math.min(Math.max(old * factor, Math.min(old, 0.02)), 4);
    this.pan((this.x - x) * (this.scale / old - 1), (this.y - y) * (this.scale / old - 1));
  }

  // Shows all of an item, or its top if that would take less than `smallest`.
  fit(item, smallest = 0) {
    const { width, height } = this.view;
    const room = (length) => Math.max(length - 2 * Camera.MARGIN, 1);
    const across = room(width) / item.width;
    this.scale = Math.min(across, Math.max(room(height) / item.height, smallest), 1.25);
    this.x = (width - item.width * this.scale) / 2;
    this.y = Math.max((height - item.height * this.scale) / 2, 0);
    this.pan(0, 0);
  }

  // Centres an item at a legible size. If it is in sight, it only moves on demand.
  show(item, always = false) {
    const { width, height } = this.view;
    if (this.scale < (always ? 1 : 0.5)) this.zoom(1 / this.scale);
    const offset = (start, length, room) =>
      !always && start >= Camera.MARGIN && start + length <= room - Camera.MARGIN ? 0 : (room - length) / 2 - start;
    this.pan(
      offset(this.x + item.left * this.scale, Math.min(item.frameWidth * this.scale, width * 0.8), width),
      offset(this.y + item.top * this.scale, Math.min(item.frameHeight * this.scale, height * 0.6), height),
    );
  }

  #onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 24;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) {
      const factor = Math.exp(-Math.max(Math.min(dy, 25), -25) / 100);
      this.zoom(factor, event.clientX - this.view.left, event.clientY - this.view.top);
    } else if (event.shiftKey) this.pan(-dx - dy, 0);
    else this.pan(-dx, -dy);
  }

  #onMove(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return;
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (!this.dragged && distance(event, last) < 4) return;
    this.dragged = true;
    this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    if (other) {
      const factor = distance(event, other) / Math.max(distance(last, other), 1);
      this.zoom(factor, other.clientX - this.view.left, other.clientY - this.view.top);
    } else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
  }
}
