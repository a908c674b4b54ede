/** @import { Destination, DestinationState, Relay } from "../../schema.js" */
/** @import { Page } from "../components.js" */

import { switchButton } from "../actions.js";
import { api } from "../api.js";
import { h } from "../dom.js";
import { duration, number } from "../format.js";
import {
  badge,
  errorText,
  heading,
  hint,
  link,
  messagesUrl,
  notice,
  section,
  table,
  time,
} from "../components.js";

/** @returns {Promise<Page>} */
export async function destinationsPage() {
  const { destinations, relays } = await api.overview();
  const notices = destinations.map(({ name, state, outage }) =>
    destinationNotice(name, state, outage),
  );
  return {
    title: "Destinations",
    content: [
      heading("Destinations"),
      h("div.stack", {}, notices),
      destinationTable(destinations),
      section("Relays", relayTable(relays)),
    ],
  };
}

/**
 * A notice that explains why nothing is being sent to a destination, or null if it is up.
 * @param {string} name
 * @param {DestinationState} state
 * @param {string | null} outage
 */
export function destinationNotice(name, state, outage) {
  switch (state) {
    case "down":
      return notice("bad", `Destination ${name} is down`, [
        "Its messages wait in order. Delivery resumes automatically when it is back.",
        errorText(outage),
      ]);
    case "paused":
      return notice(
        "warn",
        `Destination ${name} is paused`,
        "Its messages wait in order.",
        switchButton("resume", name),
      );
    case "unserved":
      return notice(
        "bad",
        `No running relay sends to ${name}`,
        "Start a relay that is configured with this destination.",
      );
    case "removing":
      return notice(
        "warn",
        `Destination ${name} is being removed`,
        "If the removal was interrupted, run “sendoff destination remove” again.",
      );
    default:
      return null;
  }
}

/** @param {Destination[]} destinations */
export function destinationTable(destinations) {
  if (!destinations.length)
    return hint("No destination is registered. A relay registers its destinations when it starts.");
  return table(destinations, ({ name }) => name, {
    Name: ({ name }) => link(messagesUrl({ destination: name }), name),
    State: ({ state }) => badge(state),
    Waiting: ({ name, waiting }) =>
      waiting
        ? link(messagesUrl({ destination: name, status: "PROCESSING" }), number(waiting))
        : "0",
    Oldest: ({ lag_seconds: lag }) => (lag === null ? "–" : duration(lag)),
    Failed: ({ name, failed }) =>
      failed ? link(messagesUrl({ destination: name, status: "FAILED" }), number(failed)) : "0",
    Actions: ({ name, paused }) => switchButton(paused ? "resume" : "pause", name),
  });
}

/** @param {Relay[]} relays */
function relayTable(relays) {
  if (!relays.length) return hint("No relay is running.");
  return table(relays, ({ id }) => id, {
    Id: ({ id }) => h("code", {}, id),
    Started: ({ started_at }) => time(started_at),
    "Reads new messages": ({ routing }) => (routing ? "Yes" : "No"),
    "Sends to": ({ sending }) => sending.join(", ") || "–",
  });
}
