// Calls the HTTP API. Every URL is relative, so the dashboard works under any path.

/** @import * as Api from "../schema.js" */

const TOKEN_KEY = `sendoff token for ${location.pathname}`;
const READ_TIMEOUT_MS = 20_000;

/** An error response from the API. Status 0 means that the API did not answer. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** The admin token, which is stored until the tab is closed. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (/** @type {string} */ text) => sessionStorage.setItem(TOKEN_KEY, text),
  forget: () => sessionStorage.removeItem(TOKEN_KEY),
};

export const chosenTable = () => new URLSearchParams(location.search).get("table");

/** @param {Record<string, unknown>} values those that are null or undefined are left out */
export function query(values) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) {
    if (value !== null && value !== undefined) parameters.set(name, String(value));
  }
  return parameters.size ? `?${parameters}` : "";
}

/**
 * @template T
 * @param {string} path
 * @param {object} [parameters]
 * @param {object} [body] makes it a POST
 * @returns {Promise<T>}
 */
async function call(path, parameters, body) {
  const headers = new Headers(body && { "content-type": "application/json" });
  if (token.get()) headers.set("authorization", `Bearer ${token.get()}`);
  const response = await fetch(`api/v1/${path}${query({ table: chosenTable(), ...parameters })}`, {
    headers,
    ...(body
      ? { method: "POST", body: JSON.stringify(body) }
      : { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }),
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  if (response && answer?.detail) throw new Problem(response.status, answer.detail);
  const proxy = response ? `: another server answered with HTTP ${response.status}` : "";
  throw new Problem(0, `Sendoff cannot be reached${proxy}`);
}

export const api = {
  /** @type {() => Promise<Api.Tables>} */
  tables: () => call("tables", { table: null }),
  /** @type {() => Promise<Api.Overview>} */
  overview: () => call("overview"),
  /** @type {() => Promise<Api.History>} */
  history: () => call("history"),
  /** @type {() => Promise<Api.Destinations>} */
  destinations: () => call("destinations"),
  /** @type {(limit: number) => Promise<Api.Failures>} */
  failures: (limit) => call("failures", { limit }),
  /** @type {(filter: Api.Filter, limit: number, cursor: string | null) => Promise<Api.Page>} */
  messages: (filter, limit, cursor) => call("messages", { ...filter, limit, cursor }),
  /** @type {(id: string) => Promise<Api.Story>} */
  message: (id) => call(`messages/${encodeURIComponent(id)}`),
  /** @type {(action: Api.Action, change: Api.Change) => Promise<Api.Progress>} */
  change: (action, change) => call(action, {}, change),
  /** @type {(name: string, verb: "pause" | "resume") => Promise<Api.Switched>} */
  switch: (name, verb) => call(`destinations/${encodeURIComponent(name)}/${verb}`, {}, {}),
  /** @type {(filter: object, limit: number, cursor: string | null) => Promise<Api.Schedules>} */
  schedules: (filter, limit, cursor) => call("schedules", { ...filter, limit, cursor }),
  /** @type {(id: string) => Promise<Api.Schedule>} */
  schedule: (id) => call(`schedules/${encodeURIComponent(id)}`),
  /** @type {(id: string, limit: number, cursor: string | null) => Promise<Api.ScheduleHistory>} */
  scheduleHistory: (id, limit, cursor) =>
    call(`schedules/${encodeURIComponent(id)}/history`, { limit, cursor }),
  /** @type {(id: number, verb: "pause" | "resume") => Promise<Api.Schedule>} */
  switchSchedule: (id, verb) => call(`schedules/${id}/${verb}`, {}, {}),
};
