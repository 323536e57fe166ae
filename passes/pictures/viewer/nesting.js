// Lays out the boxes that can be seen. Each open box is a flat graph of its
// children, and an edge crosses its border at a port.

const PADDING = 14;
const HEADER = 30;
const SIGN = 20;
const SHAPE_LINE = 12;
const LOOP_LANE = 14;
const LONGEST_LABEL = 44;

const ruler = document.createElement("canvas").getContext("2d");
const textWidths = new Map();

function widthOf(text, font) {
  const key = font + text;
  if (!textWidths.has(key)) {
    ruler.font = `${font} system-ui, sans-serif`;
    textWidths.set(key, Math.ceil(ruler.measureText(text).width));
  }
  return textWidths.get(key);
}

function shorten(text) {
  const characters = [...text];
  return characters.length > LONGEST_LABEL ? characters.slice(0, LONGEST_LABEL).join("") + "…" : text;
}

// Returns the item of each box that is shown, and the arrows between them.
function layOut(diagram) {
  const items = new Map();
  for (const box of [diagram.top, ...shownInside(diagram.top)]) items.set(box, newItem(box));
  const arrows = findArrows(diagram.edges);
  for (const arrow of arrows) route(arrow, items);
  for (const item of [...items.values()].reverse()) {
    if (item.box.open) arrange(item, items);
    else measure(item);
  }
  for (const item of items.values()) {
    const outer = items.get(item.box.parent);
    item.left = outer ? outer.left + item.x : 0;
    item.top = outer ? outer.top + item.y : 0;
  }
  return { items, arrows };
}

function newItem(box) {
  const title = shorten(box.title);
  const subtitle = shorten(box.subtitle);
  const bold = !["operation", "test", "junction", "side"].includes(box.kind);
  return {
    box,
    title,
    subtitle,
    bold,
    textWidth: Math.max(widthOf(title, bold ? "600 12px" : "12px"), widthOf(subtitle, "10px")),
    shapes: new Set(),
    isFirst: box.kind === "carried",
    isLast: box.kind === "junction",
    keepsOrder: box.kind === "side",
    entries: new Map(),
    exits: new Map(),
    links: new Map(),
    returns: [],
  };
}

// One arrow for all edges between two boxes that are shown.
function findArrows(edges) {
  const arrows = new Map();
  for (const edge of edges) {
    const [from, to] = [shownFor(edge.from), shownFor(edge.to)];
    if (from === to) continue;
    const key = `${from.id} ${to.id}`;
    if (!arrows.has(key)) arrows.set(key, { from, to, kind: edge.kind, shapes: [], links: [] });
    const arrow = arrows.get(key);
    if (edge.kind === "tensor") arrow.kind = "tensor";
    if (edge.shape) arrow.shapes.push(edge.shape);
  }
  return [...arrows.values()];
}

// Cuts an arrow into one link for each open box that it passes through.
function route(arrow, items) {
  const net = arrow.from;
  if (arrow.kind === "back") {
    items.get(net.parent).returns.push({ from: items.get(net), to: items.get(arrow.to) });
    return;
  }
  let start = { from: items.get(net) };
  for (const shape of arrow.shapes) start.from.shapes.add(shape);
  const portIn = (ports, more) => ports.get(net) ?? ports.set(net, newLane(more)).get(net);
  const addLink = (outer, to, more) => {
    const key = `${net.id} ${to.box?.id}`;
    if (!outer.links.has(key)) outer.links.set(key, { net, kind: arrow.kind, ...start, to, ...more });
    const link = outer.links.get(key);
    if (arrow.kind === "tensor") link.kind = "tensor";
    arrow.links.push(link);
  };
  let outer = items.get(net.parent);
  while (!contains(outer.box, arrow.to)) {
    const exit = portIn(outer.exits, { isExit: true });
    addLink(outer, exit);
    start = { from: outer, fromPort: exit };
    outer = items.get(outer.box.parent);
  }
  for (const box of [...ancestorsOf(arrow.to)].reverse()) {
    if (contains(box, net)) continue;
    const inner = items.get(box);
    const entry = portIn(inner.entries, { isEntry: true });
    addLink(outer, inner, { toPort: entry });
    start = { from: entry };
    outer = inner;
  }
  addLink(outer, items.get(arrow.to), { ends: true });
}

// A folded box takes the room of the shapes on its edge, too.
function measure(item) {
  const shapes = [...item.shapes].map(shorten);
  item.labels = shapes.length > 3 ? [...shapes.slice(0, 2), `and ${shapes.length - 2} more`] : shapes;
  item.frameWidth = Math.max(item.textWidth + 22, 44) + (item.box.children.length ? SIGN : 0);
  item.frameHeight = item.subtitle ? 37 : 25;
  const labelWidth = Math.max(0, ...item.labels.map((label) => widthOf(label, "10px")));
  item.width = Math.max(item.frameWidth, item.frameWidth / 2 + 6 + labelWidth);
  item.height = item.frameHeight + (item.labels.length ? item.labels.length * SHAPE_LINE + 4 : 0);
}

function arrange(outer, items) {
  const entries = [...outer.entries.values()];
  const exits = [...outer.exits.values()];
  const links = [...outer.links.values()];
  const middleOf = (item) => (item.isLane ? 0 : item.frameWidth / 2);
  for (const link of links) {
    link.fromX = link.fromPort?.x ?? middleOf(link.from);
    link.toX = link.toPort?.x ?? middleOf(link.to);
  }
  const children = outer.box.children.map((child) => items.get(child));
  const all = layOutInRanks([...entries, ...children, ...exits], links).flat();

  // No edge may come in through the title.
  const titleEnd = PADDING + SIGN + outer.textWidth + 8;
  const margin = PADDING + (outer.returns.length ? LOOP_LANE : 0);
  const shift = all.reduce((most, item) => Math.max(most, (item.isEntry ? titleEnd : margin) - item.x), -Infinity);
  const header = HEADER + (outer.subtitle ? 12 : 0) + (outer.returns.length ? LOOP_LANE : 0);
  const drop = entries.length ? header - 14 : header;
  outer.width = titleEnd;
  outer.height = 0;
  for (const item of all) {
    item.x += shift;
    item.y += drop;
    item.bottom += drop;
    outer.width = Math.max(outer.width, item.x + item.width + PADDING);
    outer.height = Math.max(outer.height, item.bottom + (item.isExit ? 0 : PADDING));
  }
  for (const entry of entries) entry.y = 0;
  outer.frameWidth = outer.width;
  outer.frameHeight = outer.height;
  spreadArrowheads(links);
}

function spreadArrowheads(links) {
  const startOf = (link) => link.lanes.at(-1)?.x ?? link.from.x + link.fromX;
  const byTarget = new Map();
  for (const link of links.filter((link) => link.ends)) {
    byTarget.set(link.to, [...(byTarget.get(link.to) ?? []), link]);
  }
  for (const [to, arriving] of byTarget) {
    arriving.sort((a, b) => startOf(a) - startOf(b));
    // One that comes straight down stays so.
    const straight = arriving.findIndex((link) => Math.abs(startOf(link) - to.x - link.toX) < 1);
    const middle = straight >= 0 ? straight : (arriving.length - 1) / 2;
    const step = Math.min(16, (to.frameWidth / 2 - 8) / Math.max(middle, arriving.length - 1 - middle));
    arriving.forEach((link, i) => {
      link.toX = to.box.open
        ? Math.min(Math.max(startOf(link) - to.x, 30), to.frameWidth - 30)
        : link.toX + (i - middle) * step;
    });
  }
}
