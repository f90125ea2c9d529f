// SPDX-License-Identifier: MIT
// All ranks of a large job on a canvas, in columns, so that a page of the grid is a strip of it.

// In pixels.
const MAP_CELL_MAX = 12;
const MAP_HEIGHT_MAX = 128;
const MAP_MARGIN = 12;
const MAP_AXIS = 10;
const MAP_RING = 9;
const MAP_RINGS_MAX = 64;
const MAP_LABELS_MAX = 4;

class RankMap {
  constructor(grid) {
    this.grid = grid;
    this.note = h(
      "p.hint",
      `All ${counted(grid.model.size, "rank")}, from left to right. Choose a spot to list its hosts.`,
    );
    this.canvas = h("canvas", {
      role: "img",
      "aria-label": "A map of all ranks, which are also listed below it",
      onclick: (event) => this.pointAt(event, (rank) => grid.reveal(rank)),
      onmousemove: (event) =>
        this.pointAt(event, (rank) => (this.canvas.title = grid.model.describe(rank))),
    });
    this.element = h("div.map", this.note, this.canvas);
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.note);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  partyAt(index) {
    return this.grid.model.party(this.grid.order[index]);
  }

  centre(index) {
    const [column, row] = [Math.floor(index / this.rows), index % this.rows];
    return [(column + 0.5) * this.cellWidth, (row + 0.5) * this.cellHeight];
  }

  pointAt({ offsetX, offsetY }, act) {
    const [x, y] = [offsetX - MAP_MARGIN, offsetY - MAP_MARGIN];
    const distance = (index) => Math.hypot(this.centre(index)[0] - x, this.centre(index)[1] - y);
    const row = Math.min(Math.max(0, Math.floor(y / this.cellHeight)), this.rows - 1);
    const ringed = this.ringed?.find((index) => distance(index) < MAP_RING);
    const rank = this.grid.order[ringed ?? Math.floor(x / this.cellWidth) * this.rows + row];
    if (rank !== undefined) act(rank);
  }

  measure(room) {
    const { size } = this.grid.model;
    this.width = room;
    this.rows = 8;
    for (; ; this.rows *= 2) {
      this.cellWidth = this.width / Math.ceil(size / this.rows);
      this.cellHeight = Math.min(MAP_CELL_MAX, MAP_HEIGHT_MAX / this.rows);
      if (this.cellWidth >= this.cellHeight || this.rows === GRID_PAGE_RANKS) break;
    }
    this.height = this.rows * this.cellHeight;
    const [width, height] = [room + 2 * MAP_MARGIN, this.height + 2 * MAP_MARGIN + MAP_AXIS];
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    Object.assign(this.canvas.style, { width: `${width}px`, height: `${height}px` });
  }

  /** Fill the cells from `first` to `last`, which are in one column. */
  paintRun(pen, first, last, gap) {
    const [x, y] = this.centre(first);
    const [left, right] = [-1, 1].map((side) => Math.round(x + (side * this.cellWidth) / 2));
    const height = Math.max(1, (last - first + 1) * this.cellHeight - gap);
    pen.fillRect(left, y - this.cellHeight / 2, Math.max(1, right - left - gap), height);
  }

  paintCells(pen, colour) {
    const { size } = this.grid.model;
    const gap = this.cellHeight >= 4 ? 1 : 0;
    const ends = [];
    for (let first = 0, last = 0; first < size; first = ++last) {
      const party = this.partyAt(first);
      const joins = (next) => next % this.rows && next < size && this.partyAt(next) === party;
      while (!gap && joins(last + 1)) last++;
      pen.fillStyle = colour(party.look);
      this.paintRun(pen, first, last, gap);
      if (party.isEnd) ends.push(first);
    }
    const blamed = ends.filter((index) => this.partyAt(index).look === "culprit");
    this.ringed = [ends, blamed, []].find((list) => list.length <= MAP_RINGS_MAX);
  }

  paintAxis(pen) {
    const { order } = this.grid;
    for (const [share, alignment] of [
      [0, "left"],
      [0.5, "center"],
      [1, "right"],
    ]) {
      const rank = order[Math.min(Math.floor(share * order.length), order.length - 1)];
      pen.textAlign = alignment;
      pen.fillText(`rank ${rank}`, share * this.width, this.height + MAP_MARGIN + 2);
    }
  }

  paintRing(pen, index, colour) {
    const [x, y] = this.centre(index);
    const { look, role } = this.partyAt(index);
    const side = x > this.width / 2 ? -1 : 1;
    pen.strokeStyle = pen.fillStyle = colour(look === "culprit" ? look : "ink");
    pen.setLineDash(look === "culprit" ? [] : [3, 2]);
    pen.beginPath();
    pen.arc(x, y, MAP_RING, 0, 2 * Math.PI);
    pen.stroke();
    if (this.ringed.length > MAP_LABELS_MAX) return;
    pen.textAlign = side < 0 ? "right" : "left";
    const level = Math.min(Math.max(y, MAP_RING), this.height - MAP_RING);
    pen.fillText(`${role}: ${this.grid.order[index]}`, x + side * (MAP_RING + 6), level);
  }

  draw() {
    if (!this.note.clientWidth) return;
    this.measure(this.note.clientWidth);
    const style = getComputedStyle(this.canvas);
    const colours = {};
    const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(MAP_MARGIN, MAP_MARGIN);
    this.paintCells(pen, colour);
    const strip = (GRID_PAGE_RANKS / this.rows) * this.cellWidth;
    const left = this.grid.page * strip;
    Object.assign(pen, { font: `12px ${style.fontFamily}`, textBaseline: "middle" });
    pen.strokeStyle = pen.fillStyle = colour("muted");
    pen.strokeRect(left - 0.5, -2.5, Math.min(strip, this.width - left) + 1, this.height + 4);
    this.paintAxis(pen);
    Object.assign(pen, { font: `bold 12px ${style.fontFamily}`, lineWidth: 2.5 });
    for (const index of this.ringed) this.paintRing(pen, index, colour);
  }
}
