"use strict";
const PAGE = 200;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Beyond the first few, the bodies of <details> and of rows come packed, and cost the browser nothing until one is shown.
let later;
async function fill(item) {
  const key = item.dataset.later;
  if (!key) return;
  delete item.dataset.later;
  later ??= new Response(
    new Blob([Uint8Array.from(atob(document.getElementById("later").textContent), (letter) => letter.charCodeAt(0))])
      .stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  item.insertAdjacentHTML("beforeend", (await later)[key]);
}

async function reveal() {
  const target = location.hash && document.getElementById(location.hash.slice(1));
  if (!target || target.tagName === "SECTION") return;
  target.hidden = false;
  if (target.tagName === "DETAILS") target.open = true;
  if (target.dataset.later) await fill(target);
  (target.querySelector("summary") || target).focus();
  target.scrollIntoView();
}

// A section with a list shows a page of the items that pass its filters.
const lists = [];
for (const section of all("section[data-list]")) {
  const parent = section.querySelector("[data-items]");
  const [text, selects] = [section.querySelector(".controls input"), all(".controls select", section)];
  const [count, more] = [".count", "[data-more]"].map((selector) => section.querySelector(selector));
  let items = [...parent.children];
  let limit = PAGE;
  const show = () => {
    const words = (text?.value || "").toLowerCase().split(/\s+/);
    const chosen = selects.filter((select) => select.value);
    let found = 0;
    for (const item of items) {
      const name = (item.dataset.name || "").toLowerCase();
      const fits = words.every((word) => name.includes(word)) &&
        chosen.every((select) => item.dataset[select.name].split(" ").includes(select.value));
      const hidden = !fits || ++found > limit;
      if (item.hidden !== hidden) item.hidden = hidden;
      if (!hidden && item.tagName === "TR") fill(item);
    }
    if (count) count.textContent = `${Math.min(found, limit)} of ${found === items.length ? "" : found + " found in "}${items.length}`;
    more.hidden = found <= limit;
  };
  for (const control of [text, ...selects]) control?.addEventListener("input", () => { limit = PAGE; show(); });
  more.addEventListener("click", () => { limit *= 5; show(); });
  for (const button of all("thead button", section)) {
    button.addEventListener("click", () => {
      const head = button.parentElement;
      const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of head.parentElement.children) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const key = (row) => (head.cellIndex ? Number(row.cells[head.cellIndex].dataset.key ?? 1e300) : row.dataset.name);
      const order = head.cellIndex ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
      items = items.map((row) => [key(row), row]).sort((a, b) => sign * order(a[0], b[0])).map((pair) => pair[1]);
      parent.replaceChildren(...items);
      show();
    });
  }
  lists.push(show);
}

// A speed-up is there against every target, and the one that is chosen shows.
for (const select of all("select[name=against]")) {
  const show = () => {
    for (const each of all("[data-against]")) each.hidden = each.dataset.against !== select.value;
  };
  select.addEventListener("input", show);
  lists.push(show);
}

function refresh() {
  for (const show of lists) show();
  reveal();
}

// The address names the item that was last opened by its heading.
function follow(details) {
  const own = `#${details.id}`;
  if (!details.open) history.replaceState(null, "", own);
  else if (location.hash === own) history.replaceState(null, "", location.pathname + location.search);
}

document.addEventListener("toggle", (event) => event.target.open && fill(event.target), true);
document.addEventListener("click", async ({ target }) => {
  if (target.matches("a[href^='#']")) setTimeout(reveal);
  else if (target.closest("details[id] > summary")) follow(target.closest("details"));
  if (!target.matches("[data-copy]")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  const copied = navigator.clipboard?.writeText(target.previousElementSibling.textContent) ?? Promise.reject();
  target.textContent = await copied.then(() => "Copied", () => "Selected: press Ctrl-C");
  clearTimeout(target.reset);
  target.reset = setTimeout(() => { target.textContent = "Copy"; }, 2000);
});
addEventListener("hashchange", refresh);
// After Back, the browser puts the filters' values back late, and need not send an event for them.
addEventListener("pageshow", () => setTimeout(() => all(".controls input, .controls select").some((each) => each.value) && refresh()));
refresh();
