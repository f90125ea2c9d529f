// SPDX-License-Identifier: MIT
// Who waits for whom: one box for each party, with those at which the waits end on top.

const GRAPH_PARTIES_MAX = 12;
const GRAPH_LAYER_WIDTH = 3;
const RING_RANKS_MAX = 12;
const GRAPH_LANE = 12; // pixels between arrows that go round the side

function partyBox(model, party) {
  const frames = party.frames.map((number) => model.frames[number]);
  const isWaiting = party.role === "waiting";
  const place = frames.find(({ kind }) => kind === "user") ?? frames[0];
  return h(
    `button.party.${party.look}-edge`,
    { onclick: () => model.open(party.ranks.first), title: `Show rank ${party.ranks.first}` },
    h(
      "span.who",
      chip(party),
      h("strong", capitalised(party.ranks.brief)),
      party.ranks.size > 1 && h("span.hint", String(party.ranks).replace("ranks ", "")),
    ),
    h("span", party.role, party.on.size > 0 && `${isWaiting ? "" : ", waiting"} for ${party.on}`),
    h("span.code.hint", [party.text, place?.place].filter(Boolean).join(" · ")),
  );
}

/** Give each node a depth below all that it waits for, leaving aside the edges that close cycles. */
function measureDepths(nodes, top) {
  const visit = (node) => {
    if (node.reach) return;
    node.reach = new Set();
    const above = node.party.isEnd ? [] : node.targets;
    above.forEach(visit);
    const settled = above.filter((target) => target.depth !== undefined);
    for (const target of settled) target.reach.forEach((further) => node.reach.add(further));
    // An arrow that only repeats a chain of others is left out; its box still names the ranks.
    node.targets = node.targets.filter((target) => !node.reach.has(target));
    for (const target of settled) node.reach.add(target);
    node.depth = Math.max(node.party.isEnd ? 0 : top, ...settled.map(({ depth }) => depth + 1));
    while (nodes.filter(({ depth }) => depth === node.depth).length > GRAPH_LAYER_WIDTH)
      node.depth++;
  };
  nodes.forEach(visit);
}

function layOut(model, parties) {
  const nodes = parties.map((party) => ({ party, box: partyBox(model, party) }));
  const layers = [];
  for (const node of nodes) {
    const awaited = new Set();
    node.party.on.forEach((rank) => awaited.add(model.party(rank)));
    node.targets = nodes.filter((other) => other !== node && awaited.has(other.party));
  }
  measureDepths(nodes, Number(parties.some(({ isEnd }) => isEnd)));
  for (const { depth, box } of nodes) (layers[depth] ??= []).push(box);
  return { layers, edges: nodes.flatMap((from) => from.targets.map((to) => [from, to])) };
}

/** A short cycle, with its ranks in a circle. */
function renderRing(model, ranks) {
  const [radius, size] = [26 + 10 * ranks.length, 2 * (26 + 10 * ranks.length) + 48];
  const [step, margin] = [(2 * Math.PI) / ranks.length, 24 / radius];
  const at = (angle) => [size / 2 + radius * Math.sin(angle), size / 2 - radius * Math.cos(angle)];
  const arcs = ranks.map((_, index) => {
    const [from, to] = [at(index * step + margin), at((index + 1) * step - margin)];
    return arrow(`M${from} A${radius},${radius} 0 0 1 ${to}`);
  });
  const buttons = ranks.map((rank, index) => {
    const [left, top] = at(index * step).map((pixels) => `${pixels}px`);
    const attributes = { style: { left, top }, "aria-label": model.describe(rank) };
    const look = model.party(rank).look;
    return h(`button.${look}`, { ...attributes, onclick: () => model.open(rank) }, String(rank));
  });
  const style = { width: `${size}px`, height: `${size}px` };
  return h("div.graph.ring", { style }, fill(svg("svg", { "aria-hidden": true }), arcs), buttons);
}

function arrow(path) {
  return svg("path", { d: path, "marker-end": "url(#arrow)" });
}

function edgePath(from, to, frame, nextLane) {
  const [a, b] = [from, to].map(({ box }) => {
    const { left, top, width, height } = box.getBoundingClientRect();
    const [x, y] = [left - frame.left, top - frame.top];
    return { middle: x + width / 2, right: x + width, top: y, bottom: y + height };
  });
  const lean = Math.sign(a.middle - b.middle);
  if (from.depth === to.depth + 1) {
    const [x, half] = [b.middle + 14 * lean, (a.top + b.bottom) / 2 + 4];
    return `M${a.middle},${a.top} V${half} H${x} V${b.bottom + 2}`;
  }
  if (from.depth === to.depth) {
    const [start, end, dip] = [a.middle - 12, b.middle + 12, a.bottom + 20 + 6 * lean];
    return `M${start},${a.bottom} C${start},${dip} ${end},${dip + 6} ${end},${b.bottom + 2}`;
  }
  const lane = frame.width - 4 - GRAPH_LANE * (nextLane() % 3);
  const [start, end] = [a.top - 7, b.bottom + 14];
  const [out, back] = [a.right - 16, b.right - 16];
  return `M${out},${a.top} V${start} H${lane} V${end} H${back} V${b.bottom + 2}`;
}

function drawEdges(graph, canvas, edges) {
  const frame = graph.getBoundingClientRect();
  const head = { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, orient: "auto" };
  const marker = svg("marker", { ...head, markerWidth: 6, markerHeight: 6 });
  let lane = 0;
  marker.append(svg("polygon", { points: "0,0 8,4 0,8" }));
  fill(
    canvas,
    marker,
    edges.map(([from, to]) => arrow(edgePath(from, to, frame, () => lane++))),
  );
}

function renderGraph(model) {
  const shown = model.parties.slice(0, GRAPH_PARTIES_MAX);
  const rest = model.parties.slice(GRAPH_PARTIES_MAX).map((party) => partyBox(model, party));
  const { layers, edges } = layOut(model, shown);
  const ring = model.verdict.findings[0]?.ring ?? [];
  const hasRing = ring.length > 1 && ring.length <= RING_RANKS_MAX;
  const hasArrows = hasRing || edges.length > 0;
  const canvas = svg("svg", { "aria-hidden": true });
  const graph = h(
    "div.graph",
    canvas,
    layers.map((boxes) => h("div.layer", boxes)),
  );
  new ResizeObserver(() => drawEdges(graph, canvas, edges)).observe(graph);
  return section(
    "waits",
    hasArrows ? "Who waits for whom" : "Where the ranks are",
    hasArrows && "Each arrow points at the ranks that are waited for.",
    hasRing && renderRing(model, ring),
    graph,
    rest.length > 0 && h("details", h("summary", `${rest.length} more`), h("div.parties", rest)),
  );
}
