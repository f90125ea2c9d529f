// SPDX-License-Identifier: MIT
// The merged stacks as a flame graph, with callers on top.

const FLAME_ROW = 22; // pixels
const FLAME_DRAWN_MAX = 3000;
const FLAME_SHARE_MIN = 0.002; // of the width, below which only a culprit or a match is drawn
const FLAME_COLUMNS = 150; // characters across the whole width, roughly
const FRAME_KINDS = {
  user: "the job’s code",
  python: "Python library",
  native: "native",
  kernel: "kernel",
};

function frameLegend(boxes) {
  const keys = Object.entries(FRAME_KINDS).map(([kind, text]) => h(`li.box.${kind}`, text));
  const blamed = boxes.some((box) => box.culprit) && h("li.box.native.blamed", "✕ only culprits");
  return h("ul.legend.kinds", keys, blamed);
}

class FlameGraph {
  constructor(model) {
    this.model = model;
    this.boxes = model.flame.boxes.map((box) => ({ ...box, children: [] }));
    for (const box of this.boxes.slice(1)) {
      box.above = this.boxes[box.parent];
      box.above.children.push(box);
      box.frame = model.frames[box.frame];
      box.label = box.frame ? `${box.frame.name} ${box.frame.place}` : box.title;
    }
    this.root = this.boxes[0];
    this.element = h("div.flame", { role: "group", "aria-label": "Stacks; use the arrow keys" });
    this.detail = h("p.detail", h("span.hint", "Choose a box to see its file and its ranks."));
    this.found = h("span.hint", { role: "status" });
    this.chooser = this.threadChooser();
    roveFocus(this.element, (from, direction) => nearestButton(this.element, from, direction));
    this.zoom(this.root.children.find((box) => box.title === "main thread") ?? this.root);
  }

  threadChooser() {
    const choices = [this.root, ...this.root.children];
    const options = choices.map((box) => h("option", capitalised(box.title || "all threads")));
    const onchange = (event) => this.zoom(choices[event.target.selectedIndex]);
    return h("select", { "aria-label": "Which threads", onchange }, options);
  }

  search(text) {
    const wanted = text.trim().toLowerCase();
    const matches = (box) => `${box.label} ${box.frame?.path}`.toLowerCase().includes(wanted);
    let threads = 0;
    for (const box of this.boxes.slice(1)) {
      box.isMatch = wanted !== "" && matches(box);
      box.isBelowMatch = box.above.isMatch || box.above.isBelowMatch;
      if (box.isMatch && !box.isBelowMatch) threads += box.threads;
    }
    for (const box of [...this.boxes].reverse()) {
      box.hasMatch = box.isMatch || box.children.some((child) => child.hasMatch);
    }
    this.found.textContent = wanted && `On the stacks of ${counted(threads, "thread")}`;
    this.element.classList.toggle("searching", wanted !== "");
    this.zoom(this.root.hasMatch && !this.top.hasMatch ? this.root : this.top);
  }

  explain(box) {
    const { model } = this;
    const hasRank = model.verdict && box.rank !== null;
    fill(
      this.detail,
      h("span.code", box.frame ? `${box.frame.name} · ${box.frame.path}` : box.title),
      h("span", box.frame && `${FRAME_KINDS[box.frame.kind]} · `, box.owners),
      hasRank && h("button.link", { onclick: () => model.open(box.rank) }, `Show rank ${box.rank}`),
    );
  }

  button(box, row, left, width) {
    const hasOwners = !box.frame || box.threads !== box.above.threads || box.isMatch;
    // Ranges that are cut short would read as other ranks.
    const fits = box.label.length + box.owners.length < width * FLAME_COLUMNS;
    const owners = fits || box.ranks < 2 ? box.owners : counted(box.ranks, "rank");
    const percent = (share) => `${100 * share}%`;
    const button = h(
      `button.box.${box.frame?.kind ?? "thread"}.${box.culprit ? "blamed" : ""}`,
      {
        style: { top: `${row * FLAME_ROW}px`, left: percent(left), width: percent(width) },
        title: `${box.label}\n${box.owners}`,
        tabindex: box === this.top ? 0 : -1,
        onfocus: () => this.explain(box),
        onclick: () => this.zoom(box === this.top ? box.above : box, box),
      },
      h("span.name", box.culprit && !box.above.culprit && "✕ ", box.frame?.name ?? box.title),
      " ",
      h("span.place", box.frame?.place),
      " ",
      hasOwners && h("span.owners", owners.replaceAll("-", "–")),
    );
    button.classList.toggle("match", Boolean(box.isMatch));
    return (box.button = button);
  }

  zoom(top, focused) {
    const path = [];
    for (let box = top; box.above; box = box.above) path.unshift(box);
    this.top = top;
    this.chooser.selectedIndex = this.root.children.indexOf(path[0]) + 1;
    const buttons = path.map((box, row) => this.button(box, row, 0, 1));
    let row = path.length;
    for (let level = top.children; level.length && buttons.length < FLAME_DRAWN_MAX; row++) {
      const isWide = (box) => box.width / top.width >= FLAME_SHARE_MIN;
      level = level.filter((box) => isWide(box) || box.culprit || box.hasMatch);
      for (const box of level) {
        buttons.push(
          this.button(box, row, (box.left - top.left) / top.width, box.width / top.width),
        );
      }
      level = level.flatMap((box) => box.children);
    }
    fill(this.element, buttons).style.height = `${row * FLAME_ROW}px`;
    if (top === this.root) buttons[0]?.setAttribute("tabindex", 0);
    focused?.button.focus({ preventScroll: true });
  }

  render() {
    const label = "Find a function or file";
    const oninput = (event) => this.search(event.target.value);
    return section(
      "stacks",
      "Stacks",
      "Callers are above what they call, and rare stacks are drawn wider than their share. " +
        "Choose a box to zoom in, and again to zoom out." +
        (this.model.flame.cut ? " There are too many stacks to show them all." : ""),
      h(
        "div.controls",
        this.chooser,
        h("input", { type: "search", placeholder: label, "aria-label": label, oninput }),
        this.found,
        frameLegend(this.boxes),
      ),
      this.element,
      this.detail,
    );
  }
}
