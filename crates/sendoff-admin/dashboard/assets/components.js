// The pieces that pages are made of.

/** @import { Child } from "./dom.js" */
/** @import { Filter } from "../schema.js" */

import { query } from "./api.js";
import { h } from "./dom.js";
import { capital, dateAndClock } from "./format.js";

/** @typedef {{ title: string, content: Child[] }} Page */

/** @type {Record<string, string>} */
const TONES = {
  up: "good",
  active: "good",
  completed: "good",
  delivered: "good",
  down: "bad",
  failed: "bad",
  unserved: "bad",
  held: "warn",
  paused: "warn",
  retrying: "warn",
};

/** @param {string} state of a message, a delivery or a destination */
export function badge(state) {
  return h(`span.badge.${TONES[state.toLowerCase()] ?? "plain"}`, {}, capital(state.toLowerCase()));
}

/** @param {string} instant */
export const time = (instant) =>
  h("time", { datetime: instant, title: instant }, dateAndClock(instant));

/** @param {string | null} text */
export const errorText = (text) => text && h("samp", {}, text);

/** @param {Child[]} children */
export const hint = (...children) => h("p.hint", {}, ...children);

/** @param {Child[]} children */
export const buttons = (...children) => h("div.buttons", {}, ...children);

/**
 * @param {string} href
 * @param {Child[]} children
 */
export const link = (href, ...children) => h("a", { href }, ...children);

/** @param {Filter & { cursor?: string }} filter */
export const messagesUrl = (filter) => `#/messages${query(filter)}`;

/** @param {string} id */
export const messageUrl = (id) => `#/messages/${encodeURIComponent(id)}`;

/**
 * @param {Child} title
 * @param {Child[]} beside
 */
export const heading = (title, ...beside) => h("div.heading", {}, h("h1", {}, title), ...beside);

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function section(title, ...children) {
  return h("section", { "data-key": title, "aria-label": title }, h("h2", {}, title), ...children);
}

/**
 * A banner with a title, optional details, and buttons that act on it.
 * @param {"good" | "warn" | "bad"} tone
 * @param {string} title
 * @param {Child} [detail]
 * @param {Child[]} actions
 */
export function notice(tone, title, detail, ...actions) {
  // The key leaves out a leading count, so that the element is reused when the count changes.
  const key = title.replace(/^[\d,]+ /, "");
  const text = h("div", {}, h("strong", {}, title), detail && h("div", {}, detail));
  return h(`div.notice.${tone}`, { "data-key": key }, text, buttons(...actions));
}

/** @param {Record<string, Child>} values by name; empty ones are left out */
export function facts(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return h(
    "dl",
    {},
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/**
 * On a narrow screen each row becomes a list, labelled by `data-label`.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} key
 * @param {Record<string, (item: T) => Child>} columns by heading
 */
export function table(items, key, columns) {
  const head = Object.keys(columns).map((name) => h("th", { scope: "col" }, name));
  const rows = items.map((item) => {
    const cells = Object.entries(columns).map(([name, cell]) =>
      h("td", { "data-label": name }, h("div", {}, cell(item))),
    );
    return h("tr", { "data-key": key(item) }, cells);
  });
  return h(
    "div.card.table",
    {},
    h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows)),
  );
}
