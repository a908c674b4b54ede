// The buttons that change something. Each shows what it would do, and asks first.

/** @import { Action, Filter } from "../schema.js" */

import { api, chosenTable } from "./api.js";
import { Dialog } from "./dialog.js";
import { h } from "./dom.js";
import { capital, count, dateAndClock, number, sentence } from "./format.js";
import { facts, notice } from "./components.js";

/**
 * A confirmed change, with how far it has got. `isUncertain` means that the reply to a batch was
 * lost, so that batch may have changed messages that `changed` does not count.
 * @typedef {object} Run
 * @property {Action} action
 * @property {Filter} filter
 * @property {string | null} cursor
 * @property {number} total
 * @property {number} changed
 * @property {boolean} isUncertain
 */

/** The chosen table's unfinished change, which is kept until the tab is closed. */
const unfinished = {
  key: () => `sendoff change for ${location.pathname} ${chosenTable()}`,
  /** @returns {Run | null} */
  get: () => JSON.parse(sessionStorage.getItem(unfinished.key()) ?? "null"),
};

const TEXTS = {
  retry: {
    doing: "Retrying",
    done: "released",
    effect:
      "Failed deliveries are retried, and the messages held behind them follow in order. " +
      "Fix the cause first, or they will fail again.",
  },
  skip: {
    doing: "Skipping",
    done: "skipped",
    effect:
      "Skipped messages are not delivered. Later messages of the same aggregates are still sent.",
  },
  replay: {
    doing: "Replaying",
    done: "queued again",
    effect: "Completed messages are sent again with the same ids, so receivers see duplicates.",
  },
};

/**
 * @param {Action} action
 * @param {Filter} filter an empty one means all
 * @param {{ label?: string, primary?: boolean }} [options]
 */
export function changeButton(action, filter, { label = capital(action), primary = false } = {}) {
  const attributes = { "data-key": action, onclick: () => change(action, filter) };
  return h(primary ? "button.primary" : "button", attributes, `${label}…`);
}

/**
 * @param {Action} action
 * @param {Filter} filter
 */
async function change(action, filter) {
  const dialog = new Dialog();
  dialog.show("Counting…", null, { dismissLabel: "Cancel" });
  let plan;
  try {
    plan = await api.change(action, { ...scope(filter), dry_run: true });
  } catch (error) {
    return dialog.show("Nothing was changed", h("p", {}, sentence(error)));
  }
  const total = plan.count ?? 0;
  const question = `${capital(action)} ${count(total, "message")}?`;
  const summary = [h("p", {}, TEXTS[action].effect), describe(filter)];
  if (!(await dialog.ask(question, summary, capital(action)))) return;
  await run(dialog, { action, filter, cursor: plan.next, total, changed: 0, isUncertain: false });
}

/** @param {Filter} filter */
const scope = (filter) => (Object.keys(filter).length ? { filter } : { all: true });

/** @param {Run} state */
const tally = ({ action, total, changed, isUncertain }) =>
  `${isUncertain ? "At least " : ""}${number(changed)} of ${number(total)} ${TEXTS[action].done}.`;

/**
 * Applies one batch after another, for as long as the dialog is open.
 * @param {Dialog} dialog
 * @param {Run} state
 */
async function run(dialog, state) {
  const { action, filter, total } = state;
  const [{ doing, done }, key] = [TEXTS[action], unfinished.key()];
  const progress = () => [
    h("progress", { max: total, value: state.changed, "aria-labelledby": "question" }),
    h("p", {}, tally(state)),
  ];
  while (state.cursor && dialog.open) {
    let stopped = false;
    dialog.show(`${doing} ${count(total, "message")}`, progress(), {
      dismissLabel: "Stop",
      dismiss: () => (stopped = true),
    });
    // If the tab is reloaded now, nothing will report what this batch did.
    sessionStorage.setItem(key, JSON.stringify({ ...state, isUncertain: true }));
    try {
      const batch = await api.change(action, { ...scope(filter), cursor: state.cursor });
      [state.cursor, state.changed] = [batch.next, state.changed + batch.changed];
      if (state.cursor) sessionStorage.setItem(key, JSON.stringify(state));
      else sessionStorage.removeItem(key);
      if (stopped && state.cursor) await dialog.ask("Stopped", progress(), "Continue");
    } catch (error) {
      // Repeating a cursor is safe, so it does not matter whether the failed batch was applied.
      state.isUncertain = true;
      await dialog.ask("Interrupted", [progress(), h("p", {}, sentence(error))], "Continue");
    }
  }
  const outcome = `${count(state.changed, "message")} ${done}`;
  if (state.changed >= total) return dialog.show(outcome, null);
  const [title, rest] = state.isUncertain
    ? [
        `At least ${outcome}`,
        `A reply was lost. The others were ${done} then, or no longer needed it.`,
      ]
    : [outcome, "The other messages no longer needed this change."];
  dialog.show(title, h("p", {}, rest));
}

/** Offers to continue a change that was stopped, interrupted or left. */
export function unfinishedNotice() {
  const state = unfinished.get();
  if (!state || document.querySelector("dialog")) return null;
  const resume = async () => {
    const [dialog, latest] = [new Dialog(), unfinished.get()];
    if (!latest) return dialog.show(`The ${state.action} has finished`, null);
    const summary = [h("p", {}, tally(latest)), describe(latest.filter)];
    if (await dialog.ask(`Continue the ${latest.action}?`, summary, "Continue"))
      run(dialog, latest);
  };
  const forget = (/** @type {Event} */ event) => {
    sessionStorage.removeItem(unfinished.key());
    /** @type {Element} */ (event.target).closest(".notice")?.remove();
  };
  return notice(
    "warn",
    `A ${state.action} is unfinished`,
    tally(state),
    h("button.primary", { onclick: resume }, "Continue…"),
    h("button", { onclick: forget }, "Leave it"),
  );
}

/** @type {Record<string, string>} */
const LABELS = {
  ids: "Message",
  error: "Error contains",
  exact_error: "Error is",
  since: "Saved from",
  until: "Saved before",
};

/**
 * Every condition of a filter, by a label for people. Times are in the viewer's zone.
 * @param {Filter} filter
 * @returns {[string, string][]}
 */
export function conditions(filter) {
  return Object.entries(filter).map(([name, value]) => [
    LABELS[name] ?? capital(name.replace("_", " ")),
    /(since|until)$/.test(name) ? dateAndClock(String(value), true) : [value].flat().join(", "),
  ]);
}

/** @param {Filter} filter */
function describe(filter) {
  const named = Object.fromEntries(conditions(filter));
  return facts({ Table: chosenTable(), Destination: "Any", ...named });
}

/**
 * @param {"pause" | "resume"} verb
 * @param {string} destination
 */
export function switchButton(verb, destination) {
  const label = `${capital(verb)} ${destination}`;
  const onclick = async () => {
    const dialog = new Dialog();
    dialog.show("Counting…", null, { dismissLabel: "Cancel" });
    try {
      const { destinations } = await api.destinations();
      const waiting = destinations.find(({ name }) => name === destination)?.waiting ?? 0;
      const effect =
        verb === "pause"
          ? "All relays stop sending to this destination. Its messages wait in order, and do not fail."
          : "The waiting messages are sent in order.";
      const summary = [
        h("p", {}, effect),
        facts({ Table: chosenTable(), "Waiting now": count(waiting, "message") }),
      ];
      await dialog.confirmAndSend(verb, destination, summary, () => api.switch(destination, verb));
    } catch (error) {
      dialog.show(`Could not ${verb} ${destination}`, h("p", {}, sentence(error)));
    }
  };
  return h("button", { onclick, "aria-label": `${label}…` }, `${capital(verb)}…`);
}
