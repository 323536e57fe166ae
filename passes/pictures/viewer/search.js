// Finds boxes by their words, and lists them.

const MOST_LISTED = 100;
const NAMING_DETAILS = ["Module", "Class", "Operator", "Weights", "Metadata"];

// The boxes with all the query's words in their names, and then those that have
// them in their source line. Whole names come first.
function findBoxes(boxes, query) {
  const whole = query.trim().toLowerCase();
  if (!whole) return [];
  const matches = (text) => whole.split(/\s+/).every((word) => text.includes(word));
  const grades = [[], [], []];
  for (const box of boxes.slice(1)) {
    box.words ??= wordsOf(box);
    const { names, line } = box.words;
    if (names.some((name) => name === whole || name.endsWith(`.${whole}`))) grades[0].push(box);
    else if (matches(names.join("\n"))) grades[1].push(box);
    else if (matches(line)) grades[2].push(box);
  }
  return grades.flat();
}

function wordsOf(box) {
  const details = box.details.filter(([name]) => NAMING_DETAILS.includes(name));
  // A bundle only borrows its words from what it holds.
  const own = ["run", "repeat"].includes(box.kind) ? [] : [box.title, box.subtitle];
  const { file, line, name, parts } = box.source ?? {};
  const source = file && !box.children.length ? `${file.split("/").at(-1)}:${line} ${name} ${parts.join("")}` : "";
  return {
    names: [...own, ...details.map(([, value]) => value)].map((text) => text.toLowerCase()),
    line: source.toLowerCase(),
  };
}

// Lists the hits around the current one. `choose` gets the index of a click.
function listHits(list, hits, current, choose) {
  list.replaceChildren();
  const first = Math.max(current - (current % MOST_LISTED), 0);
  hits.slice(first, first + MOST_LISTED).forEach((box, i) => {
    const row = addElement(list, "li", box.title);
    const sides = [...ancestorsOf(box)].filter((outer) => outer.kind === "side").reverse();
    const where = detailOf(box, "Module") ?? detailOf(box, "In") ?? box.kind;
    addElement(row, "small", [where, ...sides.map((side) => side.title)].join(" · "));
    row.addEventListener("click", () => choose(first + i));
    if (first + i === current) row.className = "current";
  });
  list.querySelector(".current")?.scrollIntoView({ block: "nearest" });
}
