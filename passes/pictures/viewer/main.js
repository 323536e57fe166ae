// Holds what the user has selected and found, and answers clicks and keys.

const byId = (id) => document.getElementById(id);
const diagram = readDiagram(JSON.parse(byId("data").textContent));
const canvas = byId("canvas");
const camera = new Camera(canvas, byId("scene"));

let layout;
let selected = diagram.subject;
let hits = [];
let currentHit = -1;
let openedForHit = []; // They fold again when the search moves on.

// Lays out anew. `anchor` stays where it is on the screen.
function redraw(anchor = selected) {
  const before = layout?.items.get(shownFor(anchor));
  layout = layOut(diagram);
  drawScene(byId("scene"), diagram.top, layout.items);
  const after = before && layout.items.get(before.box);
  if (after) camera.pan((before.left - after.left) * camera.scale, (before.top - after.top) * camera.scale);
  for (const hit of hits) {
    const shown = shownFor(hit);
    layout.items.get(shown).element.classList.add(shown === hit ? "hit" : "holds-hit");
  }
  select(shownFor(selected));
}

function select(box) {
  selected = box;
  for (const element of canvas.querySelectorAll(".selected")) element.classList.remove("selected");
  const { element } = layout.items.get(box);
  element.classList.add("selected");
  canvas.setAttribute("aria-activedescendant", element.id);
  for (const arrow of layout.arrows) {
    if (arrow.from !== box && arrow.to !== box) continue;
    for (const link of arrow.links) link.element.classList.add("selected");
  }
  showDetails(byId("details"), box, diagram.edges);
}

function goTo(box) {
  if (!box || box === diagram.top) return;
  select(box);
  camera.show(layout.items.get(box));
}

function toggle(box) {
  if (!box.children.length) return;
  box.open = !box.open;
  openedForHit = [];
  selected = box;
  redraw();
}

function changeLevel(change) {
  change(diagram.top);
  openedForHit = [];
  redraw();
  if (selected === diagram.subject) camera.fit(layout.items.get(diagram.top), 0.9);
  else goTo(selected);
}

function showHit(index) {
  for (const box of openedForHit) box.open = false;
  currentHit = hits.length ? (index + hits.length) % hits.length : -1;
  const hit = hits[currentHit];
  openedForHit = hit ? [...ancestorsOf(hit)].filter((box) => !box.open) : [];
  for (const box of openedForHit) box.open = true;
  redraw();
  if (hit) select(hit);
  camera.show(layout.items.get(selected), Boolean(hit));
  const searching = byId("search").value.trim();
  byId("count").textContent = hit ? `${currentHit + 1} of ${hits.length}` : searching ? "No match" : "";
  listHits(byId("hits"), hits, currentHit, showHit);
}

function search() {
  const query = byId("search").value;
  // The last hit stays in view when the search is cleared.
  if (!query) openedForHit = [];
  hits = findBoxes(diagram.boxes, query);
  showHit(0);
}

function step(distance) {
  const shown = shownInside(diagram.top);
  goTo(shown[shown.indexOf(selected) + distance]);
}

const KEYS = {
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  ArrowLeft: () => (selected.open ? toggle(selected) : goTo(selected.parent)),
  ArrowRight: () => (selected.open ? step(1) : toggle(selected)),
  Enter: () => toggle(selected),
  " ": () => toggle(selected),
  "[": () => changeLevel(foldLevel),
  "]": () => changeLevel(unfoldLevel),
  "+": () => camera.zoom(1.25),
  "=": () => camera.zoom(1.25),
  "-": () => camera.zoom(0.8),
  0: () => camera.fit(layout.items.get(diagram.top)),
  "/": () => byId("search").select(),
};

addEventListener("keydown", (event) => {
  const pressesButton = event.target.matches("button") && ["Enter", " "].includes(event.key);
  if (event.target === byId("search") || pressesButton || event.ctrlKey || event.metaKey) return;
  if (!Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.value = "";
    search();
    canvas.focus();
  } else if (event.key === "ArrowUp" || (event.key === "Enter" && event.shiftKey)) showHit(currentHit - 1);
  else if (event.key === "ArrowDown" || event.key === "Enter") showHit(currentHit + 1);
  else return;
  event.preventDefault();
});

canvas.addEventListener("click", (event) => {
  const element = event.target.closest(".box");
  if (camera.dragged || !element) return;
  const box = diagram.boxes[Number(element.id.slice("box-".length))];
  if (event.target.closest(".sign") || event.detail === 2) toggle(box);
  else select(box);
});

byId("less").addEventListener("click", KEYS["["]);
byId("more").addEventListener("click", KEYS["]"]);
byId("fit").addEventListener("click", KEYS[0]);
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.className = isDark ? "light" : "dark";
});

document.title = `${diagram.subject.title} · wick`;
byId("heading").textContent = diagram.subject.title;
redraw();
camera.fit(layout.items.get(diagram.top), 0.9);
canvas.focus();
