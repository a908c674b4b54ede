// Shows the page that the address names, and keeps it fresh.

/** @import { Page } from "./components.js" */

import { api, chosenTable, Problem, query, token } from "./api.js";
import { find, h, patch } from "./dom.js";
import { clock, sentence } from "./format.js";
import { header, signInPage } from "./layout.js";
import { destinationsPage } from "./pages/destinations.js";
import { failuresPage } from "./pages/failures.js";
import { messagePage } from "./pages/message.js";
import { messagesPage } from "./pages/messages.js";
import { overviewPage } from "./pages/overview.js";
import { schedulePage } from "./pages/schedule.js";
import { schedulesPage } from "./pages/schedules.js";
import { heading, link } from "./components.js";

const MIN_REFRESH_MS = 3000;
const MAX_REFRESH_MS = 30_000;

const main = find("main");
/** @type {string[] | null} */
let tables = null;
/** The address of the page that is shown, and when it was loaded. */
let shown = { address: "", at: 0 };
let isSigningIn = false;
let latestRequest = 0;
let timer = 0;

function route() {
  const [path, parameters] = location.hash.split(/\?(.*)/);
  const [, place = "", id] = path.split("/");
  return { place, id, parameters: new URLSearchParams(parameters) };
}

/** @returns {Promise<Page>} */
async function load() {
  tables ??= (await api.tables()).tables;
  if (tables.length > 1 && !chosenTable()) {
    history.replaceState(null, "", query({ table: tables[0] }) + location.hash);
  }
  const { place, id, parameters } = route();
  if (place === "messages") return id ? messagePage(id) : messagesPage(parameters);
  if (place === "failures") return failuresPage();
  if (place === "destinations") return destinationsPage();
  if (place === "schedules") return id ? schedulePage(id, parameters) : schedulesPage(parameters);
  return overviewPage();
}

async function refresh() {
  clearTimeout(timer);
  const [request, started] = [++latestRequest, performance.now()];
  if (shown.address !== location.href) main.ariaBusy = "true";
  const outcome = await load().catch((error) => /** @type {Error} */ (error));
  if (request !== latestRequest) return;

  main.ariaBusy = null;
  const status = outcome instanceof Problem ? outcome.status : 0;
  isSigningIn = status === 401;
  if (isSigningIn) {
    tables = null;
    show(signInPage(token.get() !== null, refresh), "");
    token.forget();
    return main.querySelector("input")?.focus();
  }
  if (!(outcome instanceof Error)) show(outcome, location.href);
  else if (status >= 400 && status < 500) show(errorPage(outcome), location.href);
  else showConnectionError(outcome);

  // A page that is slow to load is refreshed less often, to limit the load on the database.
  const delay = Math.max(MIN_REFRESH_MS, 10 * (performance.now() - started));
  timer = window.setTimeout(refreshIfWatched, Math.min(delay, MAX_REFRESH_MS));
}

function refreshIfWatched() {
  if (!document.hidden && !isSigningIn) refresh();
}

/**
 * @param {Page} page
 * @param {string} address
 */
function show({ title, content }, address) {
  document.title = `${title} · Sendoff`;
  patch(find("header"), header(route().place, tables, refresh));
  patch(find("#trouble"));
  if (address !== shown.address) {
    main.replaceChildren();
    scrollTo(0, 0);
    // The table chooser keeps the focus, so that the arrow keys can go through it.
    if (!document.activeElement?.matches("select")) main.focus({ preventScroll: true });
  }
  patch(main, ...content);
  shown = { address, at: Date.now() };
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  patch(find("footer"), tables && `Updated at ${clock(shown.at)}. Times are in ${zone}.`);
}

/** @param {Error} error */
function showConnectionError(error) {
  if (shown.address !== location.href) {
    show({ title: "No answer", content: [] }, location.href);
    patch(find("footer"));
  }
  const age = main.hasChildNodes() && ` This page was last updated at ${clock(shown.at)}.`;
  patch(find("#trouble"), h("strong", {}, sentence(error)), age, " Trying again.");
}

/**
 * @param {Error} error
 * @returns {Page}
 */
function errorPage(error) {
  const title = "This page cannot be shown";
  return {
    title,
    content: [heading(title), h("p", {}, sentence(error)), link(".", "Go to the overview")],
  };
}

addEventListener("popstate", () => {
  document.querySelector("dialog")?.close();
  refresh();
});
addEventListener("dialogclosed", () => {
  // The button that opened the dialog may be gone.
  if (document.activeElement === document.body) main.focus({ preventScroll: true });
  refreshIfWatched();
});
document.addEventListener("visibilitychange", refreshIfWatched);
refresh();
