/** @import { Schedule, ScheduleChange } from "../../schema.js" */
/** @import { Page } from "../components.js" */

import { api, chosenTable, query } from "../api.js";
import { Dialog } from "../dialog.js";
import { h } from "../dom.js";
import { capital, shorten } from "../format.js";
import {
  errorText,
  facts,
  heading,
  hint,
  link,
  messagesUrl,
  notice,
  section,
  table,
  time,
} from "../components.js";
import { scheduleBadge, schedulesUrl, scheduleTime } from "./schedules.js";

const PAGE_SIZE = 50;

/**
 * @param {string} id
 * @param {URLSearchParams} parameters a cursor in its history
 * @returns {Promise<Page>}
 */
export async function schedulePage(id, parameters) {
  const cursor = parameters.get("cursor");
  const [schedule, { history, next }] = await Promise.all([
    api.schedule(id),
    api.scheduleHistory(id, PAGE_SIZE, cursor),
  ]);
  const { name, status } = schedule;
  const url = `#/schedules/${schedule.id}`;
  return {
    title: `Schedule ${name}`,
    content: [
      heading([name, " ", scheduleBadge(status)], status !== "PENDING" && pauseButton(schedule)),
      ruleNotice(schedule),
      h(
        "div.columns",
        {},
        section("Schedule", h("div.card", {}, scheduleFacts(schedule))),
        section("Next times", h("div.card", {}, nextTimes(schedule))),
      ),
      section(
        "History",
        historyTable(history),
        h(
          "div.buttons",
          {},
          cursor && h("a.button", { href: url, "data-key": "newest" }, "Newest"),
          next && h("a.button", { href: url + query({ cursor: next }) }, "Older"),
        ),
      ),
    ],
  };
}

/** @param {Schedule} schedule */
function ruleNotice({ error, status, runner }) {
  if (error) return notice("bad", "The AWS rule could not be written", errorText(error));
  const detail = `A relay that is configured with the runner ${runner} will create it.`;
  return status === "PENDING" && notice("warn", "The AWS rule does not exist yet", detail);
}

/** @param {Schedule} schedule */
function scheduleFacts({ id, owner, payload, runner, ...schedule }) {
  const ticks = messagesUrl({ aggregate_type: "SCHEDULE", aggregate_id: String(id) });
  return facts({
    Id: `${id}, version ${schedule.version}`,
    Owner: link(schedulesUrl({ owner }), owner),
    Cron: h("code", {}, schedule.cron),
    "Time zone": schedule.time_zone,
    "Event type": schedule.event_type,
    Payload: payload && h("samp", {}, payload),
    Runner: runner,
    Rule: schedule.rule_name && h("code", {}, schedule.rule_name),
    Messages: runner === "local" && link(ticks, "See the messages"),
  });
}

/** @param {Schedule} schedule */
function nextTimes({ next, status, time_zone }) {
  if (!next.length)
    return hint(
      status === "INACTIVE" ? "None while it is paused." : "Its last run time has passed.",
    );
  return h(
    "ol.times",
    {},
    next.map((instant) => h("li", {}, scheduleTime(instant, time_zone))),
  );
}

/** @param {ScheduleChange[]} history */
function historyTable(history) {
  const value = (/** @type {string | null} */ text) =>
    text === null ? "–" : h("code", {}, shorten(text, 300));
  return table(history, ({ id }) => String(id), {
    Time: ({ changed_at }) => time(changed_at),
    Field: ({ field }) => capital(field.replace("_", " ")),
    From: ({ old_value }) => value(old_value),
    To: ({ new_value }) => value(new_value),
  });
}

/** @param {Schedule} schedule */
function pauseButton({ id, name, owner, status }) {
  const verb = status === "ACTIVE" ? "pause" : "resume";
  const effect =
    verb === "pause"
      ? "The schedule stops firing. Runs missed during the pause are not made up later."
      : "The schedule fires again, starting at its next run time.";
  const summary = () => [
    h("p", {}, effect),
    facts({ Table: chosenTable(), Name: name, Owner: owner }),
  ];
  const onclick = () =>
    new Dialog().confirmAndSend(verb, `schedule ${id}`, summary(), () =>
      api.switchSchedule(id, verb),
    );
  return h("button", { onclick }, `${capital(verb)}…`);
}
