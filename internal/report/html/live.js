// What the live view adds: it refreshes in place, narrows to a chosen time, and shows a trace.

function narrowToChoice() {
  const chosen = chosenColumns(), url = new URL(location);
  if (!chosen.length) return;
  url.searchParams.set("since", chosen[0].dataset.since);
  url.searchParams.set("until", chosen.at(-1).dataset.until);
  location = url;
}
on("pointerup", "#columns", () => choice && choice[0] !== choice[1] && narrowToChoice());
on("keydown", "#columns", (_, event) => event.key === "Enter" && narrowToChoice());
document.addEventListener("keydown", event => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    document.querySelector("nav [type=search]").focus();
  }
});

const main = document.querySelector("main"), stale = document.querySelector("#stale");
// served holds each part as it came, so that one that is the same again is left alone.
const served = new Map();

// inUse reports whether replacing a part would take something from under the user's hand.
function inUse(part) {
  const selection = getSelection();
  return part.querySelector(":active, .bar details[open]") || !selection.isCollapsed && selection.containsNode(part, true);
}

// replace swaps a part for its successor, with the same order, filter, scrolling and focus.
function replace(old, next) {
  const controls = "a, button, input, summary, [tabindex]", active = old.contains(document.activeElement) && document.activeElement;
  const position = all(controls, old).indexOf(active), sorted = old.querySelector("th[aria-sort]");
  const filter = old.querySelector(".filter"), scroll = old.querySelector(".scroll");
  const [top, left] = [scroll?.scrollTop, scroll?.scrollLeft], read = old.querySelector(".read");
  if (filter) next.querySelector(".filter")?.replaceWith(filter);
  old.replaceWith(next);
  if (filter?.isConnected) filterBy(filter);
  const header = sorted && all("th", next)[sorted.cellIndex];
  if (header) sortBy(header, sorted.getAttribute("aria-sort") === "ascending");
  next.querySelector(".scroll")?.scrollTo(left, top);
  if (read) choose(choice[1], true);
  if (active) (all(controls, next).find(c => c.href && c.href === active.href) ?? all(controls, next)[position])?.focus({preventScroll: true});
}

function show(page) {
  const fresh = page.querySelector("main"), parts = [...fresh.children], ids = new Set(parts.map(part => part.id));
  // What is at the top of the screen stays there, whatever grows above it.
  const anchor = scrollY > 0 && [...main.children].find(part => ids.has(part.id) && part.getBoundingClientRect().bottom > 0);
  const offset = anchor && anchor.getBoundingClientRect().top;
  document.title = page.title;
  delete main.dataset.error;
  Object.assign(main.dataset, fresh.dataset);
  for (const part of [...main.children]) if (!ids.has(part.id)) part.remove();
  let previous = null;
  for (const part of parts) {
    const old = document.getElementById(part.id), html = part.outerHTML;
    if (!old) previous ? previous.after(part) : main.prepend(part);
    else if (served.get(part.id) !== html && !("kept" in old.dataset) && !inUse(old)) replace(old, part);
    if (part.isConnected && main.contains(part)) served.set(part.id, html);
    previous = document.getElementById(part.id);
  }
  enliven();
  if (anchor) scrollBy(0, document.getElementById(anchor.id).getBoundingClientRect().top - offset);
  startTrace();
}

// asOf is when the data on the page was gathered, and lost whether the command has stopped answering.
let asOf = Date.now() - main.dataset.age, lost = false;

function sayHowFresh() {
  const age = Math.round((Date.now() - asOf) / 1000), from = `This is the state of ${age} s ago.`;
  const moving = main.dataset.moving === "true" && "error" in main.dataset, late = moving && age * 1000 > 3 * main.dataset.refresh + 10000;
  const trouble = lost ? `The connection to dnsprobe ui is lost. If you have started it again, open its new URL. ${moving ? from : ""}`
    : main.dataset.error ? `The refresh has failed: ${main.dataset.error}. ${from}`
    : late ? `The refresh takes longer than usual. ${from}` : "";
  stale.hidden = !trouble;
  stale.textContent = trouble;
  document.querySelector("#pulse").textContent = !moving ? "" : trouble ? "stale" : age > 15 ? `updated ${age} s ago` : "live";
}

async function refresh() {
  if (!document.hidden) {
    try {
      const response = await fetch(location.href, {signal: AbortSignal.timeout(30000)});
      if (!response.ok) throw new Error(response.statusText);
      show(new DOMParser().parseFromString(await response.text(), "text/html"));
      [asOf, lost] = [Date.now() - main.dataset.age, false];
    } catch {
      lost = true;
    }
    sayHowFresh();
  }
  schedule();
}

function schedule() {
  if (main.dataset.refresh > 0) setTimeout(refresh, document.hidden ? 1000 : Math.min(main.dataset.refresh, 30000));
}

// The trace keeps so many lookups. Those that come while it is paused wait, as many again.
const maxLookups = 300;
let trace = null;

function element(tag, className, ...children) {
  const e = Object.assign(document.createElement(tag), {className});
  e.append(...children);
  return e;
}

function traceItem(l) {
  const tone = l.outcome === "resolved" ? (l.slow ? "warning" : "healthy") : l.outcome === "failed" ? "critical" : "warning";
  const summary = element("summary", "", ...[["info", l.time], ["info", l.pod], ["", l.name], [tone, l.outcome], ["", l.cost]].map(([name, text]) => element("span", name, text, " ")));
  const item = element("li", "", element("details", "", summary, ...l.steps.map(step => element("p", "", step))));
  item.dataset.troubled = tone !== "healthy";
  return item;
}

function filterTrace(items) {
  const wanted = document.querySelector("#trace-filter").value.trim().toLowerCase(), onlyTroubled = document.querySelector("#trace-failed").checked;
  for (const item of items) {
    item.hidden = onlyTroubled && item.dataset.troubled !== "true" || !item.querySelector("summary").textContent.toLowerCase().includes(wanted);
  }
}

function flushTrace() {
  const list = document.querySelector("#trace ol");
  if (!list) return;
  if (!trace.paused) {
    const items = trace.waiting.splice(0).map(traceItem).reverse();
    filterTrace(items);
    list.prepend(...items);
    // What the filter hides gives way first.
    for (const item of [...all("li[hidden]", list).slice(maxLookups), ...all("li:not([hidden])", list).slice(maxLookups)]) item.remove();
  }
  document.querySelector("#trace-state").textContent = trace.paused ? `Paused, with ${trace.waiting.length} waiting.` : trace.state;
}

function startTrace() {
  if (!document.querySelector("#trace")) {
    trace?.source.close();
    trace = null;
  } else if (!trace) {
    trace = {source: new EventSource(document.querySelector("#trace").dataset.url), waiting: [], paused: false, state: "Connecting…"};
    const {source} = trace;
    source.addEventListener("open", () => document.querySelector("#trace ol").replaceChildren());
    source.addEventListener("lookups", event => trace.waiting = [...trace.waiting, ...JSON.parse(event.data)].slice(-maxLookups));
    source.addEventListener("state", event => trace.state = JSON.parse(event.data));
    source.addEventListener("end", () => source.close());
    source.addEventListener("error", () => trace.state = "The connection is lost. Trying again…");
  }
}
on("input", "#trace input", () => filterTrace(all("#trace li")));
on("click", "#pause", button => {
  trace.paused = !trace.paused;
  button.textContent = trace.paused ? "Resume" : "Pause";
  flushTrace();
});

setInterval(() => {
  sayHowFresh();
  if (trace) flushTrace();
}, 500);
sayHowFresh();
startTrace();
schedule();
