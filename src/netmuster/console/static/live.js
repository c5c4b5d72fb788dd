// Keeps a page current by fetching it again, and says so whenever it is not current.
import { morph } from "./morph.js";

const SHORTEST_PAUSE_MS = 500;
const CALM_AFTER_MS = 5000;
const CALM_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 30_000;
const STALE_AFTER_MS = 10_000;
const HIDDEN_PAUSE_MS = 15_000;
const HIDDEN_STALE_AFTER_MS = 90_000; // Browsers may wake a hidden tab only once a minute.

const toggle = document.getElementById("live");
const notice = document.getElementById("stale");
let title = document.title;
let askedAt = performance.timeOrigin; // By the wall clock, which goes on while a laptop sleeps.
let failure = "";
let isPaused = false;
let isFetching = false;
let changedAt = performance.now();
let timer;

function show(page) {
  const focused = document.activeElement;
  if (!document.getElementById("main").isEqualNode(page.getElementById("main"))) changedAt = performance.now();
  for (const id of ["tabs", "account", "main"]) morph(document.getElementById(id), page.getElementById(id));
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  title = page.title;
}

async function update() {
  const [address, started] = [location.href, Date.now()];
  const reply = await fetch(address, { signal: AbortSignal.timeout(LONGEST_PAUSE_MS) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (address !== location.href || isPaused) return;
  if (reply.redirected) {
    location.assign(reply.url);
  } else if (reply.status >= 500 || !page.getElementById("tabs")) {
    failure = page.querySelector("main [role=alert]")?.textContent ?? `The server answered ${reply.status}.`;
  } else {
    show(page);
    [askedAt, failure] = [started, ""];
  }
}

// A slow answer lengthens the pause, and so does a page that stays the same, so that open tabs cannot load the server.
async function refresh() {
  if (isFetching || isPaused) return;
  clearTimeout(timer);
  const [address, started] = [location.href, performance.now()];
  isFetching = true;
  await update().catch(() => (failure = "The server cannot be reached."));
  isFetching = false;
  report();
  const isCalm = performance.now() - changedAt > CALM_AFTER_MS;
  const shortest = document.hidden ? HIDDEN_PAUSE_MS : isCalm ? CALM_PAUSE_MS : SHORTEST_PAUSE_MS;
  const pause = Math.max(shortest, Math.min(4 * (performance.now() - started), LONGEST_PAUSE_MS));
  timer = setTimeout(refresh, address === location.href ? pause : 0);
}

// It goes by the age of what is shown, so no way of missing an update can leave the page saying "Live".
function report() {
  const isOld = Date.now() - askedAt > (document.hidden ? HIDDEN_STALE_AFTER_MS : STALE_AFTER_MS);
  const why = isPaused ? "Updates are paused." : failure || (isOld ? "No newer answer has come yet." : "");
  const state = isPaused ? "Paused" : why ? "Stale" : "Live";
  const time = new Date(askedAt).toISOString().slice(0, 19).replace("T", " ");
  const words = why && `Not live: this is how things were at ${time} UTC. ${why}`;
  if (notice.textContent !== words) notice.textContent = words;
  if (toggle.textContent !== state) toggle.textContent = document.body.dataset.state = state;
  toggle.title = isPaused ? "Resume updates" : "Pause updates";
  document.title = why ? `(${state}) ${title}` : title;
}

function setPaused(wanted) {
  isPaused = wanted;
  report();
  refresh();
}

function findAsTyped({ target }) {
  if (!target.matches(".finder input")) return;
  const query = new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value));
  history.replaceState(null, "", `${location.pathname}?${query}`.replace(/\?$/, ""));
  setPaused(false);
}

// The first click of two may have brought another button under the pointer, such as the next host's Admit.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const finder = document.getElementById("finder");
  if (event.key === "/" && finder && !event.target.matches("input, select")) {
    event.preventDefault();
    finder.select();
    finder.focus();
  }
});

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => setPaused(!isPaused));
  document.addEventListener("input", findAsTyped);
  document.addEventListener("visibilitychange", () => setPaused(isPaused));
  setInterval(report, 1000);
  report();
  timer = setTimeout(refresh, SHORTEST_PAUSE_MS);
}
