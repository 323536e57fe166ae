// The panel that tells all about one box.

const MOST_SHAPES = 12;

function addElement(parent, tag, text = "") {
  const element = document.createElement(tag);
  element.textContent = text;
  return parent.appendChild(element);
}

// The tensors that cross a box's border, for one that is no single operation.
function borderOf(box, edges) {
  const crossing = (name, inside, outside) => {
    const shapes = new Map();
    for (const edge of edges) {
      if (edge.shape && contains(box, edge[inside]) && !contains(box, edge[outside])) {
        shapes.set(`${edge.from.id} ${edge.shape}`, edge.shape);
      }
    }
    const rows = [...shapes.values()].slice(0, MOST_SHAPES);
    if (shapes.size > MOST_SHAPES) rows.push(`and ${shapes.size - MOST_SHAPES} more`);
    return rows.map((shape) => [name, shape]);
  };
  return box.children.length ? [...crossing("Takes", "to", "from"), ...crossing("Gives", "from", "to")] : [];
}

function showDetails(panel, box, edges) {
  panel.replaceChildren();
  addElement(panel, "h2", box.title);
  addElement(panel, "small", box.subtitle);
  const list = addElement(panel, "dl");
  let heading;
  for (const [name, value] of [...box.details, ...borderOf(box, edges)]) {
    if (name !== heading) addElement(list, "dt", (heading = name));
    addElement(list, "dd", value);
  }
  if (!box.source) return;
  const { file, line, name, parts } = box.source;
  addElement(list, "dt", box.kind === "module" && box.children.length ? "Starts at" : "Source");
  addElement(list, "dd", `${file.split("/").at(-1)}:${line}${name ? `, in ${name}` : ""}`);
  if (parts.join("")) {
    const code = addElement(panel, "pre", parts[0]);
    addElement(code, "mark", parts[1]);
    code.append(parts[2]);
  }
  addElement(panel, "small", file);
}
