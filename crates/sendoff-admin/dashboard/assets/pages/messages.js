/** @import { Action, Filter, Message } from "../../schema.js" */
/** @import { Page } from "../components.js" */

import { changeButton, conditions } from "../actions.js";
import { api } from "../api.js";
import { form, h } from "../dom.js";
import { capital, count, localInput, shorten } from "../format.js";
import {
  badge,
  buttons,
  errorText,
  heading,
  hint,
  link,
  messagesUrl,
  messageUrl,
  table,
  time,
} from "../components.js";

const PAGE_SIZE = 50;
/** After this long a search shows what it has found, and offers to continue. */
const SEARCH_MS = 5000;

/** @type {Record<string, Action[]>} */
const ACTIONS = {
  PENDING: ["skip"],
  PROCESSING: ["skip"],
  COMPLETED: ["replay"],
  FAILED: ["retry", "skip"],
};

/**
 * @param {URLSearchParams} parameters a filter, and a cursor
 * @returns {Promise<Page>}
 */
export async function messagesPage(parameters) {
  const { cursor = null, ...fields } = Object.fromEntries(parameters);
  /** @type {Filter} */
  const filter = fields;
  const [{ messages, next }, { destinations }] = await Promise.all([
    search(filter, cursor),
    api.destinations(),
  ]);
  const isFiltered = Object.keys(filter).length > 0;
  const actions = ACTIONS[filter.status ?? ""] ?? ["retry", "skip", "replay"];
  const changes = actions.map((action) =>
    changeButton(action, filter, { label: `${capital(action)} matching` }),
  );
  return {
    title: "Messages",
    content: [
      heading("Messages", isFiltered && messages.length > 0 && buttons(changes)),
      filterForm(
        fields,
        destinations.map(({ name }) => name),
      ),
      messages.length ? messageTable(messages) : nothingFound(next),
      h(
        "div.line",
        {},
        messages.length > 0 && h("small", {}, `${count(messages.length, "message")}, newest first`),
        cursor && h("a.button", { href: messagesUrl(filter), "data-key": "newest" }, "Newest"),
        next && h("a.button", { href: messagesUrl({ ...filter, cursor: next }) }, "Older"),
      ),
    ],
  };
}

/**
 * One API call scans a limited number of rows, so filling a page can need several calls.
 * @param {Filter} filter
 * @param {string | null} cursor
 */
async function search(filter, cursor) {
  const [deadline, address] = [performance.now() + SEARCH_MS, location.href];
  /** @type {Message[]} */
  const messages = [];
  do {
    const page = await api.messages(filter, PAGE_SIZE - messages.length, cursor);
    messages.push(...page.messages);
    cursor = page.next;
  } while (
    cursor &&
    messages.length < PAGE_SIZE &&
    performance.now() < deadline &&
    address === location.href
  );
  return { messages, next: cursor };
}

/**
 * @param {Record<string, string>} filter
 * @param {string[]} destinations
 */
function filterForm(filter, destinations) {
  const text = (/** @type {string} */ name) =>
    h("input", { name, value: filter[name], autocapitalize: "off", spellcheck: "false" });
  const choice = (/** @type {string} */ name, /** @type {string[]} */ values) =>
    h(
      "select",
      { name },
      h("option", { value: "" }, "Any"),
      values.map((value) =>
        h("option", { value, selected: value === filter[name], "data-key": value }, value),
      ),
    );
  const instant = (/** @type {string} */ name) =>
    h("input", { name, type: "datetime-local", step: 1, value: localInput(filter[name]) });
  const fields = {
    "Aggregate id": text("aggregate_id"),
    "Aggregate type": text("aggregate_type"),
    "Event type": text("event_type"),
    Status: choice("status", Object.keys(ACTIONS)),
    Destination: choice("destination", destinations),
    "Error contains": text("error"),
    "Saved from": instant("since"),
    "Saved before": instant("until"),
  };
  const apply = (/** @type {Record<string, string>} */ typed) => {
    // A condition that has no field, such as a failure's exact error, stays until it is cleared.
    const next = { ...filter };
    for (const field of Object.values(fields)) {
      const name = field.getAttribute("name") ?? "";
      const value = typed[name];
      if (!value) delete next[name];
      else if (field.getAttribute("type") !== "datetime-local") next[name] = value;
      // The field cannot show a fraction of a second, or which of a repeated hour is meant.
      else if (Date.parse(value) !== Date.parse(localInput(filter[name])))
        next[name] = new Date(value).toISOString();
    }
    location.hash = messagesUrl(next);
  };
  const editor = form(
    "filter",
    apply,
    Object.entries(fields).map(([label, field]) => h("label", {}, h("span", {}, label), field)),
    buttons(
      h("button", {}, "Apply"),
      Object.keys(filter).length > 0 && h("a.button", { href: messagesUrl({}) }, "Clear"),
    ),
  );
  const terms = conditions(filter).map(([label, value]) => `${label} ${shorten(value, 100)}`);
  const summary = h("summary", {}, `Filter: ${terms.join("; ") || "none"}`);
  // On a phone the fields would push the messages off the screen.
  return h("details", { open: matchMedia("(width >= 48rem)").matches }, summary, editor);
}

/** @param {Message[]} messages */
function messageTable(messages) {
  return table(messages, ({ message_id }) => message_id, {
    Event: ({ message_id, event_type }) => link(messageUrl(message_id), event_type),
    Aggregate: ({ aggregate_type, aggregate_id }) => `${aggregate_type} ${aggregate_id}`,
    Saved: ({ created_at }) => time(created_at),
    Status: ({ status }) => badge(status),
    Details: details,
  });
}

/** @param {Message} message */
function details({ failed_destinations: failed, waiting_destinations: waiting, ...message }) {
  const isUnfinished = ["PENDING", "PROCESSING"].includes(message.status);
  return [
    failed.length > 0 && `Failed at ${failed.join(", ")}. `,
    waiting.length > 0 && `Not yet delivered to ${waiting.join(", ")}. `,
    isUnfinished && message.scheduled_at && ["Scheduled for ", time(message.scheduled_at), ". "],
    message.skipped && "Skipped by an operator. ",
    message.replays > 0 && `Replayed ${count(message.replays, "time")}. `,
    errorText(message.error),
  ];
}

/** @param {string | null} next */
function nothingFound(next) {
  return h(
    "div.card",
    {},
    h("h2", {}, next ? "No match among the newest messages" : "No message matches"),
    hint(
      next
        ? "Choose Older to search further back."
        : "Ids and types must match exactly, including case. A message is also missing if its " +
            "transaction never committed, or if retention has removed it.",
    ),
  );
}
