// Measures a light load: the delay of a message, and how often the relay asks the database something.

import { once } from "node:events";
import { createServer as createWebServer } from "node:http";
import { connect, createServer } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { median } from "./figures.js";

/** @import { AddressInfo, Server } from "node:net" */
/** @import { Reader } from "./readers.js" */

const PER_SECOND = 200;
/** The first second is left out, because the relay is still opening its connections. */
const [WARM_UP, MEASURED] = [PER_SECOND, 5 * PER_SECOND];

/** @param {Server} server */
async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return /** @type {AddressInfo} */ (server.address()).port;
}

/**
 * A client waits for the answer to each request, and these requests are small, so each arrives as one piece.
 * @param {URL} url
 * @param {() => void} onRequest
 */
function countingProxy(url, onRequest) {
  return createServer({ noDelay: true }, (client) => {
    const server = connect({ host: url.hostname, port: Number(url.port), noDelay: true });
    client.on("data", onRequest).on("error", () => server.destroy()).pipe(server);
    server.on("error", () => client.destroy()).pipe(client);
  });
}

/**
 * @param {URL} url
 * @param {(url: URL, destination: string) => Promise<Reader>} start starts a relay with this TOML for its destination
 * @param {(n: number) => Promise<unknown>} commit saves the message `n`
 * @returns {Promise<{ delay: number, requests: number }>} the median milliseconds from a commit to the
 *   webhook, and the relay's requests for each message
 */
export async function trickle(url, start, commit) {
  /** @type {Map<number, number>} */
  const arrivals = new Map();
  const webhook = createWebServer(async (request, response) => {
    const body = /** @type {{ n: number }} */ (await json(request));
    arrivals.set(body.n, performance.now());
    response.end();
  });
  let requests = 0;
  const [proxy, proxied] = [countingProxy(url, () => requests++), new URL(url)];
  proxied.port = String(await listen(proxy));
  const reader = await start(proxied, `destinations.hook = { type = "webhook", url = "http://127.0.0.1:${await listen(webhook)}" }`);
  try {
    const [started, commits] = [performance.now(), /** @type {number[]} */ ([])];
    for (let n = 0; n < WARM_UP + MEASURED; n++) {
      await sleep(Math.max(0, started + (n * 1000) / PER_SECOND - performance.now()));
      if (n === WARM_UP) requests = 0;
      await commit(n);
      commits.push(performance.now());
    }
    const counted = requests;
    while ((await reader.delivered()) < commits.length) await sleep(50);
    const delays = commits.map((committed, n) => (arrivals.get(n) ?? NaN) - committed);
    return { delay: median(delays.slice(WARM_UP)), requests: counted / MEASURED };
  } finally {
    await reader.stop();
    webhook.close();
    proxy.close();
  }
}
