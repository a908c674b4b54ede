/** @import { Overview, Sample } from "../../schema.js" */
/** @import { Page } from "../components.js" */

import { api } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, number } from "../format.js";
import { messagesUrl, notice, section } from "../components.js";
import { destinationNotice, destinationTable } from "./destinations.js";

/** @returns {Promise<Page>} */
export async function overviewPage() {
  const [overview, { samples }] = await Promise.all([api.overview(), api.history()]);
  return {
    title: "Overview",
    content: [
      h("h1.unseen", {}, "Overview"),
      h("div.stack", {}, notices(overview)),
      h("div.tiles", {}, tiles(overview)),
      h("div.charts", {}, charts(samples)),
      section("Destinations", destinationTable(overview.destinations)),
    ],
  };
}

/** @param {Overview} overview */
function notices({ failed, held, relays, destinations, stalls }) {
  const troubled = destinations.filter(({ state }) => relays.length || state !== "unserved");
  const all = [
    !relays.length &&
      notice(
        "bad",
        "No relay is running",
        "Messages wait, and none is lost. Start a relay with “sendoff run”.",
      ),
    ...stalls.map(({ cause }) => notice("bad", "Stalled", cause)),
    failed > 0 &&
      notice(
        "bad",
        `${count(failed, "message")} failed`,
        held > 0 && `Held behind them: ${count(held, "later message")} of the same aggregates.`,
        h("a.button.primary", { href: "#/failures" }, "See why"),
      ),
    ...troubled.map(({ name, state, outage }) => destinationNotice(name, state, outage)),
  ].filter(Boolean);
  return all.length ? all : notice("good", "No message has failed, and no destination is down");
}

/** @param {Overview} overview */
function tiles(overview) {
  const { lag_seconds: lag, estimated } = overview;
  /** @type {["backlog" | "failed" | "held" | "scheduled" | "completed", string, string][]} */
  const figures = [
    [
      "backlog",
      lag === null ? "due and unfinished" : `the oldest has waited ${duration(lag)}`,
      "#/destinations",
    ],
    ["failed", "need a retry or a skip", "#/failures"],
    ["held", "behind a failed message", "#/failures"],
    ["scheduled", "not due yet", messagesUrl({ status: "PROCESSING" })],
    ["completed", "still in the table", messagesUrl({ status: "COMPLETED" })],
  ];
  return figures.map(([name, meaning, href]) => {
    const value = `${estimated.includes(name) ? "≈ " : ""}${number(overview[name])}`;
    return h("a.card", { href }, h("span", {}, name), h("b", {}, value), h("small", {}, meaning));
  });
}

/** @param {Sample[]} samples */
function charts(samples) {
  const points = (/** @type {(sample: Sample) => number} */ value) =>
    samples.map((sample) => ({ at: Date.parse(sample.at), value: value(sample) }));
  const throughput = points((sample) => sample.completed / (sample.window_seconds || 1));
  const lag = points((sample) => sample.lag_seconds ?? 0);
  const failures = points((sample) => (60 * sample.failed) / (sample.window_seconds || 1));
  return [
    chart("Throughput", "accent", throughput, (value) => `${number(value)}/s`),
    chart("Lag", "warn", lag, duration),
    chart("Failures", "bad", failures, (value) => `${number(Math.round(value))}/min`),
  ];
}
