/** @import { ScheduleSummary } from "../../schema.js" */
/** @import { Page } from "../components.js" */

import { api, query } from "../api.js";
import { form, h } from "../dom.js";
import { count, runTime } from "../format.js";
import { badge, errorText, heading, hint, link, table } from "../components.js";

const PAGE_SIZE = 50;
/** @type {Record<string, string>} */
const STATUSES = { PENDING: "Pending", ACTIVE: "Active", INACTIVE: "Paused" };

/** @param {string} status */
export const scheduleBadge = (status) => badge(STATUSES[status] ?? status);

/**
 * @param {string} instant
 * @param {string} zone
 */
export const scheduleTime = (instant, zone) =>
  h("time", { datetime: instant, title: instant }, runTime(instant, zone));

/** @param {Record<string, string>} parameters */
export const schedulesUrl = (parameters) => `#/schedules${query(parameters)}`;

/**
 * @param {URLSearchParams} parameters a filter, and a cursor
 * @returns {Promise<Page>}
 */
export async function schedulesPage(parameters) {
  const { cursor = null, ...filter } = Object.fromEntries(parameters);
  const { schedules, total, next } = await api.schedules(filter, PAGE_SIZE, cursor);
  return {
    title: "Schedules",
    content: [
      heading("Schedules"),
      filterForm(filter),
      schedules.length
        ? scheduleTable(schedules)
        : h(
            "div.card",
            {},
            h("h2", {}, "No schedule matches"),
            hint(
              "The owner and the name must match exactly. Add a schedule with “sendoff schedule add”.",
            ),
          ),
      h(
        "div.line",
        {},
        total > 0 && h("small", {}, `${count(total, "schedule")}, oldest first`),
        cursor && h("a.button", { href: schedulesUrl(filter), "data-key": "first" }, "First"),
        next && h("a.button", { href: schedulesUrl({ ...filter, cursor: next }) }, "More"),
      ),
    ],
  };
}

/** @param {Record<string, string>} filter */
function filterForm(filter) {
  const text = (/** @type {string} */ name) =>
    h("input", { name, value: filter[name], autocapitalize: "off", spellcheck: "false" });
  const options = Object.entries(STATUSES).map(([value, label]) =>
    h("option", { value, selected: value === filter.status, "data-key": value }, label),
  );
  const fields = {
    Owner: text("owner"),
    Name: text("name"),
    Status: h("select", { name: "status" }, h("option", { value: "" }, "Any"), options),
  };
  return form(
    "filter",
    (chosen) => (location.hash = schedulesUrl(chosen)),
    Object.entries(fields).map(([label, field]) => h("label", {}, h("span", {}, label), field)),
    h("button", {}, "Apply"),
  );
}

/** @param {ScheduleSummary[]} schedules */
function scheduleTable(schedules) {
  return table(schedules, ({ id }) => String(id), {
    Name: ({ id, name }) => link(`#/schedules/${id}`, name),
    Owner: ({ owner }) => owner,
    Cron: ({ cron, time_zone }) => [h("code", {}, cron), " ", h("small", {}, time_zone)],
    Next: ({ next_at, time_zone }) => (next_at ? scheduleTime(next_at, time_zone) : "–"),
    Status: ({ status, error }) => [scheduleBadge(status), errorText(error)],
  });
}
