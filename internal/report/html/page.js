"use strict";
// What the page does by itself: tables sort and filter, charts are read, and commands copied.
// Listeners are on the document, so that they outlast a refresh of the live view.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function on(type, selector, handle) {
  document.addEventListener(type, event => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

function sortBy(header, ascending) {
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const compare = header.classList.contains("numbers")
    ? (a, b) => a.dataset.value - b.dataset.value
    : (a, b) => a.textContent.localeCompare(b.textContent, "en", {numeric: true});
  const body = header.closest("table").tBodies[0], i = header.cellIndex;
  body.append(...[...body.rows].sort((a, b) => compare(a.cells[i], b.cells[i]) * (ascending ? 1 : -1)));
}

function filterBy(input) {
  const wanted = input.value.trim().toLowerCase();
  for (const row of all("tbody tr", input.parentNode)) row.hidden = !row.textContent.toLowerCase().includes(wanted);
}

on("click", "th:has(button)", header => {
  const before = header.getAttribute("aria-sort");
  sortBy(header, before ? before === "descending" : !header.classList.contains("numbers"));
});
on("input", ".filter", filterBy);

on("click", ".copy", async button => {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  button.textContent = await navigator.clipboard?.writeText(code.textContent).then(() => "Copied", () => null) ?? "Selected";
});

// choice holds the positions of the first and the latest column that are chosen on the charts.
let choice = null;

function chosenColumns() {
  return choice ? all("#columns i").slice(Math.min(...choice), Math.max(...choice) + 1) : [];
}

function choose(at, widen) {
  const columns = all("#columns i"), reading = document.querySelector(".reading");
  at = Math.max(0, Math.min(at, columns.length - 1));
  choice = [widen && choice ? choice[0] : at, at];
  const chosen = chosenColumns();
  for (const column of columns) column.classList.toggle("chosen", chosen.includes(column));
  reading.textContent = columns[at].title;
  reading.classList.add("read");
}

function columnAt(area, event) {
  const percent = 100 * (event.clientX - area.getBoundingClientRect().left) / area.clientWidth;
  return [...area.children].findLastIndex(column => parseFloat(column.style.left) <= percent);
}

on("pointerdown", "#columns", (area, event) => {
  area.setPointerCapture(event.pointerId);
  choose(columnAt(area, event), false);
});
on("pointermove", "#columns", (area, event) => choose(columnAt(area, event), event.buttons === 1));
on("keydown", "#columns", (area, event) => {
  const at = choice?.[1] ?? area.children.length;
  const to = {ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: Infinity}[event.key];
  if (to === undefined) return;
  event.preventDefault();
  choose(to, event.shiftKey);
});

// enliven shows what works only with a script, and says which tables are wider than the screen.
function enliven() {
  for (const control of all(".copy, .filter")) control.hidden = false;
  for (const table of all(".table")) {
    const scroll = table.querySelector(".scroll"), cut = scroll.scrollWidth > scroll.offsetWidth;
    table.classList.toggle("cut", cut);
    table.querySelector(".wider").hidden = !cut;
  }
}
addEventListener("resize", enliven);
enliven();
