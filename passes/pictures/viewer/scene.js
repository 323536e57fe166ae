// Turns a layout into SVG. The model's names only ever become text nodes.

function addShape(parent, tag, attributes, text) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return parent.appendChild(element);
}

function drawScene(scene, top, items) {
  scene.replaceChildren();
  drawContents(scene, items.get(top), items);
}

function drawContents(group, item, items) {
  for (const link of item.links.values()) {
    const classes = `edge ${link.kind}${link.ends ? " ends" : ""}`;
    link.element = addShape(group, "path", { class: classes, d: pathOf(link) });
  }
  for (const edge of item.returns) {
    addShape(group, "path", { class: "edge back ends", d: returnPathOf(edge) });
  }
  for (const child of item.box.children) drawBox(group, items.get(child), items);
}

function drawBox(parent, item, items) {
  const { box, frameWidth: width, frameHeight: height } = item;
  const folds = box.children.length > 0;
  const group = addShape(parent, "g", {
    id: `box-${box.id}`,
    class: `box ${box.kind}${box.open ? " open" : ""}`,
    transform: `translate(${item.x} ${item.y})`,
    role: "treeitem",
    "aria-label": box.title,
    ...(folds && { "aria-expanded": box.open }),
  });
  item.element = group;
  const isPill = ["input", "output", "test", "carried", "junction"].includes(box.kind);
  const frame = { width, height, rx: isPill ? 12.5 : box.open ? 10 : 6 };
  if (!box.open && ["run", "repeat"].includes(box.kind)) {
    addShape(group, "rect", { class: "behind", x: 4, y: -4, ...frame });
  }
  addShape(group, "rect", { class: "frame", ...frame });

  const inset = box.open ? 3 : 0;
  const place = box.open
    ? { x: PADDING + SIGN - 2 }
    : { x: (width + (folds ? SIGN - 2 : 0)) / 2, "text-anchor": "middle" };
  addShape(group, "text", { class: item.bold ? "title bold" : "title", y: 16.5 + inset, ...place }, item.title);
  if (item.subtitle) addShape(group, "text", { class: "subtitle", y: 29.5 + inset, ...place }, item.subtitle);
  if (folds) {
    const transform = box.open ? "translate(17 16)" : `translate(15 ${height / 2})`;
    const sign = addShape(group, "g", { class: "sign", transform });
    addShape(sign, "circle", { r: 8 });
    addShape(sign, "path", { d: box.open ? "M-4 0h8" : "M-4 0h8M0 -4v8" });
  }

  if (box.open) drawContents(group, item, items);
  else {
    item.labels.forEach((label, i) => {
      addShape(group, "text", { class: "shape", x: width / 2 + 5, y: height + 1 + (i + 1) * SHAPE_LINE }, label);
    });
  }
}

function pathOf({ from, fromX, lanes, to, toX, ends }) {
  let [x, y] = [from.x + fromX, from.bottom];
  let path = `M${x} ${from.y + (from.frameHeight ?? 0)}V${y}`;
  const bendTo = (nextX, nextY) => {
    const middle = (y + nextY) / 2;
    if (Math.abs(nextX - x) > 0.5) {
      path += `C${x} ${middle} ${nextX} ${middle} ${nextX} ${nextY}`;
      x = nextX;
    }
  };
  for (const lane of lanes) {
    bendTo(lane.x, lane.y);
    y = lane.bottom;
    path += `V${y}`;
  }
  bendTo(to.x + toX, to.y - (ends ? 6 : 0));
  return `${path}V${to.y}`;
}

// From the end of a turn, up the loop's left margin, to a variable.
function returnPathOf({ from, to }) {
  const [lane, radius] = [PADDING - 2, 6];
  const [low, high, end] = [from.y + from.frameHeight / 2, to.y - 14, to.x + 11];
  return (
    `M${from.x} ${low}H${lane + radius}Q${lane} ${low} ${lane} ${low - radius}` +
    `V${high + radius}Q${lane} ${high} ${lane + radius} ${high}` +
    `H${end - radius}Q${end} ${high} ${end} ${high + radius}V${to.y}`
  );
}
