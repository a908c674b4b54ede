// The buttons that change something. Each shows what it would do, and asks first.

/** @import { Action, Filter } from "../schema.js" */

import { api, chosenTable } from "./api.js";
import { Dialog } from "./dialog.js";
import { h } from "./dom.js";
import { capital, count, number, sentence } from "./format.js";
import { facts } from "./components.js";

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
  const scope = Object.keys(filter).length ? { filter } : { all: true };
  const { doing, done, effect } = TEXTS[action];

  dialog.show("Counting…", null, { dismissLabel: "Cancel" });
  let plan;
  try {
    plan = await api.change(action, { ...scope, dry_run: true });
  } catch (error) {
    return dialog.show("Nothing was changed", h("p", {}, sentence(error)));
  }
  const total = plan.count ?? 0;
  const messages = count(total, "message");
  const summary = [h("p", {}, effect), describe(filter)];
  if (!(await dialog.ask(`${capital(action)} ${messages}?`, summary, capital(action)))) return;

  let [cursor, changed, stopped] = [plan.next, 0, false];
  const progress = () => [
    h("progress", { max: total, value: changed, "aria-labelledby": "question" }),
    h("p", {}, `${number(changed)} of ${number(total)} ${done}.`),
  ];
  while (cursor && dialog.open) {
    dialog.show(`${doing} ${messages}`, progress(), {
      dismissLabel: "Stop",
      dismiss: () => (stopped = true),
    });
    try {
      const batch = await api.change(action, { ...scope, cursor });
      [cursor, changed] = [batch.next, changed + batch.changed];
      if (stopped && cursor) await dialog.ask("Stopped", progress(), "Continue");
    } catch (error) {
      // Repeating a cursor is safe, so it does not matter whether the failed batch was applied.
      await dialog.ask("Interrupted", [progress(), h("p", {}, sentence(error))], "Continue");
    }
    stopped = false;
  }
  const rest = changed < total && h("p", {}, "The other messages no longer needed this change.");
  dialog.show(`${count(changed, "message")} ${done}`, rest);
}

/** @param {Filter} filter */
function describe({ ids, error, ...rest }) {
  const named = Object.entries(rest).map(([name, value]) => [
    capital(name.replace("_", " ")),
    value,
  ]);
  return facts({
    Table: chosenTable(),
    Message: ids?.join(", "),
    Destination: "Any",
    ...Object.fromEntries(named),
    "Error contains": error,
  });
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
      if (!(await dialog.ask(`${label}?`, summary, capital(verb)))) return;
      await api.switch(destination, verb);
      dialog.show(`${capital(verb)}d ${destination}`, null);
    } catch (error) {
      dialog.show(`Could not ${verb} ${destination}`, h("p", {}, sentence(error)));
    }
  };
  return h("button", { onclick, "aria-label": `${label}…` }, `${capital(verb)}…`);
}
