for (const header of document.querySelectorAll("th")) {
  header.addEventListener("click", () => {
    const numeric = header.classList.contains("numbers");
    const before = header.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : !numeric;
    for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const compare = (a, b) => numeric ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent, "en", {numeric: true});
    const body = header.closest("table").tBodies[0], i = header.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[i], b.cells[i]) * (ascending ? 1 : -1)));
  });
}
