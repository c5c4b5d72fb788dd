// Keeps a page current by fetching it again. A slow answer lengthens the pause, so open tabs cannot load the server.
"use strict";

const main = document.querySelector("main[data-live]");
const toggle = document.getElementById("live");
const SHORTEST_PAUSE_MS = 400;
let shown = main?.innerHTML;

function isWanted() {
  const isBeingUsed = document.activeElement.matches("main input, main :active") || !getSelection().isCollapsed;
  return toggle.getAttribute("aria-pressed") === "true" && !document.hidden && !isBeingUsed;
}

function show(html) {
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  const href = focused?.getAttribute("href");
  const typed = [...main.querySelectorAll("input[id]")].filter((input) => input.value !== input.defaultValue);
  main.innerHTML = shown = html;
  for (const input of typed) {
    const twin = document.getElementById(input.id);
    if (twin) twin.value = input.value;
  }
  const twin = document.getElementById(focused?.id) ?? (href && main.querySelector(`[href="${CSS.escape(href)}"]`));
  twin?.focus({ preventScroll: true });
}

async function refresh() {
  const started = performance.now();
  try {
    if (isWanted()) {
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      if (reply.redirected) return location.assign(reply.url);
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const html = page.querySelector("main").innerHTML;
      if (html !== shown && isWanted()) show(html);
      report("Live");
    }
  } catch {
    report("Server unreachable");
  }
  setTimeout(refresh, Math.max(SHORTEST_PAUSE_MS, Math.min(5 * (performance.now() - started), 5000)));
}

function report(state) {
  toggle.textContent = toggle.getAttribute("aria-pressed") === "true" ? state : "Paused";
  toggle.dataset.state = toggle.textContent;
}

if (main) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    toggle.setAttribute("aria-pressed", String(toggle.getAttribute("aria-pressed") !== "true"));
    report("Live");
  });
  report("Live");
  setTimeout(refresh, SHORTEST_PAUSE_MS);
}
