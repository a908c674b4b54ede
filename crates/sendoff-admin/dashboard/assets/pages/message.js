/** @import { Delivery, Remedy, Story } from "../../schema.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../components.js" */

import { changeButton } from "../actions.js";
import { api } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import {
  badge,
  buttons,
  errorText,
  facts,
  heading,
  hint,
  link,
  messagesUrl,
  messageUrl,
  notice,
  section,
  time,
} from "../components.js";
import { destinationNotice } from "./destinations.js";

/** Laying out megabytes of text would freeze the tab. */
const MAX_CHARACTERS = 200_000;

/**
 * @param {string} id
 * @returns {Promise<Page>}
 */
export async function messagePage(id) {
  const details = await api.message(id);
  const { aggregate_type, aggregate_id, event_type, deliveries, not_routed_to: others } = details;
  const aggregate = `${aggregate_type} ${aggregate_id}`;
  const about = facts({
    "Message id": h("code", {}, details.message_id),
    Row: String(details.row),
    "Idempotency key": details.idempotency_key,
    "Max retries": details.max_retries?.toString(),
    Headers: Object.keys(details.headers).length > 0 && facts(details.headers),
  });
  return {
    title: `${event_type} of ${aggregate}`,
    content: [
      heading(
        [event_type, " ", badge(details.status)],
        link(messagesUrl({ aggregate_type, aggregate_id }), `All messages of ${aggregate}`),
      ),
      h(
        "div.stack",
        {},
        details.remedies.map((remedy) => remedyNotice(remedy, details)),
      ),
      h(
        "div.columns",
        {},
        section(
          "Deliveries",
          h(
            "div.stack",
            {},
            deliveries.map((delivery) => deliveryCard(delivery, details.message_id)),
          ),
          others.length > 0 &&
            hint(
              `Not routed to ${others.join(", ")}: the filter does not match this message, or was added later.`,
            ),
        ),
        section("Timeline", timeline(details), h("div.card", {}, about)),
      ),
      section("Payload", payload(details)),
    ],
  };
}

/**
 * @param {Remedy} remedy
 * @param {Story} details
 */
function remedyNotice({ kind, message_id, destination }, details) {
  const delivery = details.deliveries.find((each) => each.destination === destination);
  if (kind === "retry" && message_id) {
    const isOwn = message_id === details.message_id;
    const filter = { ids: [message_id], ...(destination && { destination }) };
    const which = isOwn ? "" : " the earlier message";
    return notice(
      "bad",
      `${isOwn ? "This message failed" : "This message is held by an earlier one that failed"}${destination ? ` at ${destination}` : ""}`,
      [
        "Fix the cause and retry, or skip the message to give up on it.",
        !delivery && errorText(details.error),
      ],
      changeButton("retry", filter, { label: `Retry${which}`, primary: true }),
      changeButton("skip", filter, { label: `Skip${which}` }),
    );
  }
  if (kind === "add_destination") {
    return notice(
      "bad",
      "No destination matches this message",
      "Configure a destination or a handler for its event type.",
    );
  }
  if (destination === null)
    return notice("bad", "No relay is running", "Start one with “sendoff run”.");
  const state = kind === "resume" ? "paused" : kind === "start_relay" ? "unserved" : "down";
  return destinationNotice(destination, state, delivery?.outage ?? null);
}

/**
 * @param {Delivery} delivery
 * @param {string} id
 */
function deliveryCard(delivery, id) {
  const { destination, stage, attempts, last_error, behind } = delivery;
  // Until a message is routed, it has no delivery that could be skipped alone.
  const isRouted = stage !== "pending" && stage !== "scheduled";
  const filter = { ids: [id], ...(isRouted && { destination }) };
  const isOver = stage === "delivered" || stage === "skipped";
  // A failed delivery has its buttons in the notice above.
  const mayChange = stage !== "failed" && delivery.destination_state !== "removed";
  return h(
    "article.card",
    { "data-key": destination, "aria-label": destination },
    h(
      "div.line",
      {},
      h("h3", {}, destination),
      badge(stage),
      attempts > 0 && h("small", {}, count(attempts, "attempt")),
    ),
    h("p", {}, explain(delivery)),
    errorText(isOver ? null : (behind?.last_error ?? last_error)),
    mayChange &&
      buttons(
        changeButton(
          isOver ? "replay" : "skip",
          filter,
          isRouted ? {} : { label: "Skip everywhere" },
        ),
      ),
  );
}

/**
 * @param {Delivery} delivery
 * @returns {Child}
 */
function explain({ stage, behind, next_attempt_at: next }) {
  if (behind) {
    const first = link(messageUrl(behind.message_id), `row ${behind.row}`);
    const fate = behind.stage === "failed" ? "has failed" : `is ${behind.stage}`;
    return [
      `Waiting behind ${count(behind.ahead, "message")} of the same aggregate. The first, `,
      first,
      `, ${fate}.`,
    ];
  }
  return {
    pending: "No relay has recorded an attempt yet. The message may be on its way.",
    scheduled: ["Waiting for its scheduled time", next && [", ", time(next)], "."],
    queued: "Next in its aggregate's queue, and will be sent as soon as possible.",
    retrying: ["An attempt failed. The next is due", next && [" at ", time(next)], "."],
    held: "Waiting behind a failed message.",
    failed: "Sendoff has given up, and will not retry automatically.",
    delivered: "The destination accepted the message.",
    skipped: "An operator skipped the message.",
  }[stage];
}

/** @param {Story} details */
function timeline(details) {
  /** @type {[string | null, string, Child?][]} */
  const events = [
    [details.created_at, "Saved"],
    [details.scheduled_at, "Scheduled time"],
  ];
  for (const { destination, ...delivery } of details.deliveries) {
    events.push(
      [delivery.replayed_at, `Replayed to ${destination}`],
      [
        delivery.last_attempt_at,
        `Last recorded attempt at ${destination}`,
        delivery.stage === "delivered" &&
          delivery.last_error && [
            " succeeded. An earlier one had failed with ",
            errorText(delivery.last_error),
          ],
      ],
      [
        delivery.stage === "retrying" ? delivery.next_attempt_at : null,
        `Next attempt at ${destination}`,
      ],
      [delivery.skipped_at, `Skipped at ${destination}`],
    );
  }
  events.push([details.processed_at, details.status === "FAILED" ? "Failed" : "Completed"]);
  const items = events
    .flatMap(([at, what, detail]) => (at ? { at, what, detail } : []))
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at))
    .map(({ at, what, detail }) =>
      h("li", { "data-key": what }, time(at), h("div", {}, what, detail)),
    );
  return h("ol.card.timeline", {}, items);
}

/** @param {Story} details */
function payload({ payload, message_id }) {
  if (payload === null) return hint("The payload is over the size limit, so it is not shown.");
  const file = new Blob([payload], { type: "application/json" });
  const download = () => {
    const href = URL.createObjectURL(file);
    /** @type {HTMLElement} */ (h("a", { href, download: `${message_id}.json` })).click();
    URL.revokeObjectURL(href);
  };
  const cut =
    payload.length > MAX_CHARACTERS
      ? ` The first ${number(MAX_CHARACTERS)} characters are shown.`
      : "";
  return [
    h("pre.card", { tabindex: 0 }, payload.slice(0, MAX_CHARACTERS)),
    h(
      "div.line",
      {},
      h("small", {}, `${count(file.size, "byte")}, exactly as stored.${cut}`),
      h("button", { onclick: download }, "Download"),
    ),
  ];
}
