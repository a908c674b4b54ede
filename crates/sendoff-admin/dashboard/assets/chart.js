// A small area chart over time.

import { h } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {{ at: number, value: number }} Point */

/** Samples further apart than this are drawn with a gap between them. */
const GAP_MS = 120_000;
const SHORTEST_SPAN_MS = 60_000;

/**
 * @param {string} title
 * @param {"accent" | "warn" | "bad"} tone
 * @param {Point[]} points oldest first
 * @param {(value: number) => string} format
 */
export function chart(title, tone, points, format) {
  const last = points.at(-1);
  const caption = h("figcaption", {}, h("span", {}, title), last && h("b", {}, format(last.value)));
  if (!last) return h("figure.card", {}, caption, h("p.hint", {}, "No samples yet."));

  const start = Math.min(points[0].at, last.at - SHORTEST_SPAN_MS);
  const peak = Math.max(...points.map((point) => point.value));
  const x = (/** @type {Point} */ { at }) => ((100 * (at - start)) / (last.at - start)).toFixed(2);
  const y = (/** @type {Point} */ { value }) => (100 - (100 * value) / (peak || 1)).toFixed(2);

  let [line, area] = ["", ""];
  for (const run of runs(points)) {
    const corners = run.map((point) => `${x(point)},${y(point)}`).join(" ");
    // `h0` gives a lone sample a dot.
    line += `M${corners}h0`;
    area += `M${x(run[0])},100 ${corners}V100Z`;
  }

  const label = `${title} since ${clock(start)}: now ${format(last.value)}, peak ${format(peak)}`;
  const drawing = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    h("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }),
    h("path.area", { d: area }),
    h("path.curve", { d: line }),
  );
  const axis = [clock(start), `peak ${format(peak)}`, clock(last.at)];
  return h(
    `figure.card.${tone}`,
    {},
    caption,
    drawing,
    h(
      "div.axis",
      {},
      axis.map((text) => h("span", {}, text)),
    ),
  );
}

/** @param {Point[]} points */
function runs(points) {
  /** @type {Point[][]} */
  const all = [];
  points.forEach((point, index) => {
    if (index === 0 || point.at - points[index - 1].at > GAP_MS) all.push([]);
    all[all.length - 1].push(point);
  });
  return all;
}
