"use strict";
const period = 2000, timeout = 5000;
const offline = document.getElementById("offline");

// Only what differs is touched, so scroll, focus, selection and open sections stay.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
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
  const had = [...old.childNodes], wanted = [...fresh.childNodes];
  wanted.forEach((node, i) => had[i] ? patch(had[i], node) : old.append(node));
  had.slice(wanted.length).forEach(node => node.remove());
}

async function refresh() {
  // Not location.href: fetch refuses an address that holds a password.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(timeout) });
  if (!response.ok) throw new Error("HTTP status " + response.status);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("main #verdict")) throw new Error("another page answered");
  // After an upgrade the style and this script may be outdated.
  const code = page => page.querySelector("style").textContent + page.querySelector("script").textContent;
  if (code(fresh) !== code(document)) return location.reload();
  document.title = fresh.title;
  patch(document.querySelector("main"), fresh.querySelector("main"));
}

async function loop() {
  try {
    if (!document.hidden) {
      await refresh();
      offline.hidden = true;
    }
  } catch (error) {
    const text = `rdcd is unreachable (${error.message}). What you see is from ${document.querySelector("time").textContent}.`;
    if (offline.textContent !== text) offline.textContent = text;
    offline.hidden = false;
    document.title = "unreachable · rdcd";
  }
  setTimeout(loop, period);
}
setTimeout(loop, period);
