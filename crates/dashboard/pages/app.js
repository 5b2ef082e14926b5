// The frame around the pages: which is shown, and keeping it up to date.

/** @import { Child } from "./dom.js" */
/** @import { Schemas } from "./api.js" */

import { Refusal, address, call, get } from "./api.js";
import { devices } from "./devices.js";
import { h, render } from "./dom.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { heading, link } from "./parts.js";
import { CHANGED, Place, go } from "./place.js";
import { pools } from "./pools.js";
import { queues } from "./queues.js";
import { usage } from "./usage.js";

/** @type {Record<string, [title: string, page: (place: Place) => Promise<Child>]>} */
const VIEWS = {
  devices: ["Devices", devices],
  queues: ["Queues", queues],
  jobs: ["Jobs", (place) => (place.item ? job(place) : jobs(place))],
  usage: ["Usage", usage],
  pools: ["Pools", pools],
};
// In milliseconds. Measurements and ages change without an event.
const [SOONEST, LATEST] = [500, 5000];
// So that a large page costs the server and the browser at most a quarter of their time.
const REST = 3;

const header = /** @type {HTMLElement} */ (document.getElementById("header"));
const main = /** @type {HTMLElement} */ (document.getElementById("main"));

/** @type {Schemas["Caller"] | undefined} */
let caller;
/** @type {EventSource | undefined} */
let events;
/** @type {{ path: string, content: Child }} */
let last = { path: location.pathname, content: null };
let [isReachable, isLoading, isStale] = [true, false, false];
let [timer, restsUntil] = [0, 0];

async function load() {
  isStale = isLoading;
  if (isLoading) return;
  isLoading = true;
  clearTimeout(timer);
  const [place, began] = [new Place(), performance.now()];
  const content = await page(place);
  isLoading = false;
  // The user has moved on meanwhile.
  if (place.url.href !== location.href) return load();
  show(place, content);
  restsUntil = performance.now() + Math.max(SOONEST, REST * (performance.now() - began));
  schedule(isStale ? 0 : LATEST);
}

/** @param {number} delay */
function schedule(delay) {
  clearTimeout(timer);
  if (document.hidden) return;
  follow();
  timer = setTimeout(load, Math.max(delay, restsUntil - performance.now()));
}

function follow() {
  if (events && events.readyState !== EventSource.CLOSED) return;
  events = new EventSource(address("events"));
  for (const name of ["sync", "job", "nodes", "error"]) {
    events.addEventListener(name, () => {
      // A stream that was refused is opened again after the next load.
      if (isStale || events?.readyState === EventSource.CLOSED) return;
      isStale = true;
      if (!isLoading) schedule(0);
    });
  }
}

/** @param {Place} place */
async function page(place) {
  const [title, view] = VIEWS[place.view] ?? ["Devices", devices];
  try {
    caller ??= await get("Caller", "me");
    const content = await view(place);
    isReachable = true;
    return content;
  } catch (error) {
    isReachable = error instanceof Refusal && error.status < 500;
    if (!isReachable && last.content && last.path === place.url.pathname) return last.content;
    const text = error instanceof Error ? error.message : String(error);
    return [
      heading(title),
      h("p.notice.bad", { role: "alert" }, text, ". ", link(`/${place.view}`, "Start over")),
    ];
  }
}

/**
 * @param {Place} place
 * @param {Child} content
 */
function show(place, content) {
  const path = place.url.pathname;
  const lost =
    "The server does not answer, so this page may be out of date. Tasks run on meanwhile.";
  render(header, frame(place));
  render(main, [
    !isReachable && h("p.notice.bad", { key: "lost", role: "alert" }, lost),
    h("div.page", { key: path }, content),
  ]);
  document.title = [place.item, VIEWS[place.view]?.[0], "allot"].filter(Boolean).join(" · ");
  if (path !== last.path) {
    main.focus({ preventScroll: true });
    scrollTo(0, history.state?.scrollY ?? 0);
  }
  last = { path, content };
}

/** @param {Place} place */
function frame(place) {
  const links = Object.entries(VIEWS).map(([name, [title]]) =>
    h("a", { href: `/${name}`, "aria-current": name === place.view && "page" }, title),
  );
  return [
    h("a.brand", { href: "/" }, h("img", { src: "/icon.svg", alt: "" }), "allot"),
    h("nav", { "aria-label": "Views" }, links),
    h("span.status", { class: !isReachable && "bad" }, isReachable ? "Live" : "Offline"),
    h("span.user", null, caller?.user),
    h("button", { onclick: switchTheme }, "Light/dark"),
    h(
      "button",
      { onclick: () => call("DELETE", address("me")).finally(() => location.reload()) },
      "Sign out",
    ),
  ];
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = system === "dark" ? "light" : "dark";
  if (document.documentElement.dataset.theme === other) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  useTheme();
}

function useTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

document.addEventListener("click", (event) => {
  const anchor = event.target instanceof Element ? event.target.closest("a") : null;
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (
    anchor &&
    isPlain &&
    anchor.getAttribute("href")?.startsWith("/") &&
    !anchor.hasAttribute("download")
  ) {
    event.preventDefault();
    go(anchor.href);
  }
});

document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input");
  if (event.key === "/" && search && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.select();
    search.focus();
  }
});

// A browser has six connections to a server for all of its tabs.
document.addEventListener("visibilitychange", () => (document.hidden ? events?.close() : load()));
addEventListener("popstate", () => {
  // A box that is being typed in keeps its text.
  main.focus({ preventScroll: true });
  load();
});
addEventListener(CHANGED, load);
useTheme();
load();
