"use strict";
const period = 2000, timeout = 5000;
const offline = document.getElementById("offline");
const moment = document.getElementById("moment");
const main = document.querySelector("main");

// The refresh. Only what differs is touched, so scroll, focus, selection and open sections stay.

// keyed maps a key to each child. The key says what the child is about, wherever it stands.
function keyed(parent) {
  const children = new Map(), counts = new Map();
  let previous = "";
  for (const node of parent.childNodes) {
    const isElement = node.nodeType === Node.ELEMENT_NODE;
    const kind = isElement ? `${node.nodeName} ${node.id || node.dataset.key || node.classList[0]}` : `after ${previous}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const key = `${kind} ${counts.get(kind)}`;
    children.set(key, node);
    if (isElement) previous = key;
  }
  return children;
}

function inUse(node) {
  return node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
}

function patchChildren(old, fresh) {
  const had = keyed(old), wanted = keyed(fresh);
  for (const [key, node] of had) {
    if (!wanted.has(key)) node.remove();
  }
  let next = old.firstChild;
  for (const [key, node] of wanted) {
    const kept = had.get(key);
    // A move would drop the focus and the selection, so the others make way and come back later.
    while (kept && kept !== next && inUse(kept)) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) patch(kept, node);
  }
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

async function refresh() {
  // Not location.href: fetch refuses an address that holds a password.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(timeout) });
  // A job that was removed has a page that says so.
  const isMissingReport = response.status === 404 && location.search !== "";
  if (!response.ok && !isMissingReport) throw new Error("HTTP status " + response.status);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("main #verdict")) throw new Error("another page answered");
  // After an upgrade the style and this script may be outdated.
  const code = page => page.querySelector("style").textContent + page.querySelector("script").textContent;
  if (code(fresh) !== code(document)) return location.reload();
  document.title = fresh.title;
  patch(main, fresh.querySelector("main"));
  drawCursor();
}

// refreshed is by the browser's clock, which may differ from the node's.
let refreshed = Date.now();

function age(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${Math.floor(seconds / 3600)} h`;
}

function showOffline(error) {
  // The browser's own words for a failed connection tell an operator nothing.
  const cause = error.name === "Error" ? ` (${error.message})` : "";
  const time = document.querySelector("time").textContent;
  offline.textContent = `rdcd is unreachable${cause}. What you see is ${age(Date.now() - refreshed)} old, from ${time}.`;
  offline.hidden = false;
  document.title = "unreachable · rdcd";
}

async function loop() {
  if ("final" in main.dataset) return;
  try {
    if (!document.hidden) {
      await refresh();
      refreshed = Date.now();
      offline.hidden = true;
    }
  } catch (error) {
    showOffline(error);
  }
  setTimeout(loop, period);
}
setTimeout(loop, period);

// The cursor. It rests on a time, and so keeps its values while the charts move on.

const chartWidth = 300;
// cursor is in Unix milliseconds, or null.
let cursor = null;

function timeAxis() {
  const end = Number(main.dataset.end), span = Number(main.dataset.span);
  return { start: end - span, end, span, step: Number(main.dataset.step) };
}

// valueAt gives the nearest point's value, if that is within reach.
function valueAt(plot, x, reach) {
  let value = "no value";
  for (const point of (plot.dataset.points ?? "").split("|")) {
    const [at, text] = point.split("=");
    if (text && Math.abs(at - x) <= reach) {
      reach = Math.abs(at - x);
      value = text;
    }
  }
  return value;
}

function drawCursor() {
  document.body.classList.toggle("pointing", cursor !== null);
  moment.hidden = cursor === null;
  if (cursor === null) return;
  const { start, end, span, step } = timeAxis();
  cursor = Math.min(Math.max(cursor, start), end);
  const share = (cursor - start) / span;
  const x = share * chartWidth, reach = step / span * chartWidth;
  document.body.style.setProperty("--cursor", `${100 * share}%`);
  for (const chart of main.querySelectorAll(".chart")) {
    chart.querySelector(".pointed").textContent = valueAt(chart.querySelector(".plot"), x, reach);
  }
  const marks = [...main.querySelectorAll(".mark")].filter(mark => Math.abs(mark.dataset.x - x) <= Math.max(reach, 3));
  const time = new Date(cursor).toISOString().slice(0, 19).replace("T", " ");
  moment.textContent = [`${time} UTC`, ...new Set(marks.map(mark => mark.dataset.text))].join(" · ");
}

function moveCursor(time) {
  cursor = time;
  drawCursor();
}

function point(event) {
  const plot = event.target.closest(".plot[data-points]");
  if (plot) {
    const box = plot.getBoundingClientRect(), { start, span } = timeAxis();
    moveCursor(start + span * (event.clientX - box.left) / box.width);
  } else if (event.type === "pointerdown" || !document.activeElement.matches(".plot")) {
    // After a click or a touch the chart has the focus, and the cursor stays.
    moveCursor(null);
  }
}
document.addEventListener("pointerdown", point);
document.addEventListener("pointermove", point);

document.addEventListener("keydown", event => {
  if (event.key === "Escape") return moveCursor(null);
  if (!event.target.matches(".plot") || event.altKey || event.ctrlKey || event.metaKey) return;
  const { start, end, step } = timeAxis();
  const from = cursor ?? end, stride = event.shiftKey ? 10 * step : step;
  const to = { ArrowLeft: from - stride, ArrowRight: from + stride, Home: start, End: end }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  moveCursor(to);
});
