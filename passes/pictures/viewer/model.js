// The diagram, as page.cc writes it, and which of its boxes can be seen.

const EDGE_KINDS = ["tensor", "number", "control", "back"];

function readDiagram(data) {
  const { texts } = data;
  const boxes = [];
  for (const [parent, open, kind, title, subtitle, details, source] of data.boxes) {
    const box = {
      id: boxes.length,
      end: boxes.length + 1, // The boxes inside it have the ids up to here.
      parent: boxes[parent] ?? null,
      children: [],
      open: Boolean(open),
      kind: texts[kind],
      title: texts[title],
      subtitle: texts[subtitle],
      details: [],
      source: null,
    };
    for (let i = 0; i < details.length; i += 2) {
      box.details.push([texts[details[i]], texts[details[i + 1]]]);
    }
    if (source.length) {
      const [file, line, name, ...parts] = source;
      box.source = { file: texts[file], line, name: texts[name], parts: parts.map((i) => texts[i]) };
    }
    box.parent?.children.push(box);
    for (const outer of ancestorsOf(box)) outer.end = box.end;
    boxes.push(box);
  }
  const edges = data.edges.map(([from, to, kind, shape]) => ({
    from: boxes[from],
    to: boxes[to],
    kind: EDGE_KINDS[kind],
    shape: texts[shape],
  }));
  return { boxes, edges, top: boxes[0], subject: boxes[data.subject] };
}

function* ancestorsOf(box) {
  for (let outer = box.parent; outer; outer = outer.parent) yield outer;
}

function contains(outer, box) {
  return outer.id <= box.id && box.id < outer.end;
}

// The box itself, or the outermost folded one around it.
function shownFor(box) {
  let shown = box;
  for (const outer of ancestorsOf(box)) if (!outer.open) shown = outer;
  return shown;
}

function shownInside(box) {
  return box.open ? box.children.flatMap((child) => [child, ...shownInside(child)]) : [];
}

function detailOf(box, name) {
  return box.details.find((detail) => detail[0] === name)?.[1];
}

function unfoldLevel(top) {
  for (const box of shownInside(top)) box.open = box.children.length > 0;
}

function foldLevel(top) {
  const opened = shownInside(top).filter((box) => box.open && ["module", "run", "repeat"].includes(box.kind));
  const levels = opened.map((box) => [...ancestorsOf(box)].filter((outer) => outer.kind === "module").length);
  const deepest = levels.reduce((a, b) => Math.max(a, b), 0);
  opened.forEach((box, i) => (box.open = levels[i] < deepest));
}
