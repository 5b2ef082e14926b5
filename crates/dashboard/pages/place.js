// The URL, which holds everything that the user has chosen to see.

/** @import { Query } from "./api.js" */

/** Raised on `window` when what is shown is out of date. */
export const CHANGED = "allot-changed";

export function refresh() {
  dispatchEvent(new Event(CHANGED));
}

/**
 * @param {string} url
 * @param {{ replace?: boolean }} [options]
 */
export function go(url, { replace = false } = {}) {
  if (!replace) history.replaceState({ scrollY }, "");
  history[replace ? "replaceState" : "pushState"](null, "", url);
  refresh();
}

export class Place {
  constructor() {
    const [, view, item = ""] = location.pathname.split("/");
    this.url = new URL(location.href);
    this.view = view || "devices";
    /** A node's name, a queue's path or a job's id. */
    this.item = decode(item);
  }

  /** @param {string} name */
  get(name) {
    return this.url.searchParams.get(name) ?? "";
  }

  /**
   * The URL with other parameters. An empty one is removed.
   * @param {Query} changes
   * @param {string} [path]
   */
  with(changes, path = this.url.pathname) {
    const search = new URLSearchParams(this.url.search);
    for (const [name, value] of Object.entries(changes)) {
      if ((value ?? "") === "") search.delete(name);
      else search.set(name, String(value));
    }
    return search.size ? `${path}?${search}` : path;
  }
}

/**
 * @param {string} view
 * @param {string | number} item
 */
export const pathOf = (view, item) => `/${view}/${encodeURIComponent(item)}`;

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
