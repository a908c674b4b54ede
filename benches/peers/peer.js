// What the peers on PostgreSQL have in common.

import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { AGGREGATES } from "./workload.js";

/** @import { Payload } from "./workload.js" */

/**
 * @typedef {object} Peer
 * @property {(payloads: Payload[]) => Promise<unknown>} enqueue gets at most one payload of each aggregate
 * @property {(handle: (payload: Payload) => void) => Promise<unknown>} start starts the worker
 * @property {string} unfinished a query for the jobs that are not recorded as done
 * @property {boolean} ordered whether each aggregate's jobs must arrive in order
 */

export const connectionString = process.env.PEER_DATABASE;

/**
 * Enqueues standard input, drains it, prints the seconds that took, and ends the process.
 * @param {Peer} peer
 */
export async function measure(peer) {
  const database = new pg.Client({ connectionString });
  await database.connect();
  const jobs = await fill(peer);
  // Without statistics, a peer would be timed on a bad plan.
  await database.query("ANALYZE");

  const seen = new Uint8Array(jobs);
  let handled = 0;
  let faults = 0;
  const started = performance.now();
  await peer.start(({ n }) => {
    const overtook = n >= AGGREGATES && !seen[n - AGGREGATES];
    if (seen[n] || (peer.ordered && overtook)) faults++;
    seen[n] = 1;
    handled++;
  });
  // The database is asked only after the last job has run, so that asking does not slow the worker.
  while (handled < jobs || (await database.query(`${peer.unfinished} LIMIT 1`)).rowCount) {
    await sleep(5);
  }
  const seconds = (performance.now() - started) / 1000;

  if (faults > 0 || seen.includes(0)) {
    throw new Error(`of ${jobs} jobs, ${faults} ran out of order or twice, in ${handled} runs`);
  }
  process.stdout.write(`${seconds}\n`, () => process.exit());
}

/**
 * @param {Peer} peer
 * @returns {Promise<number>} the number of jobs
 */
async function fill(peer) {
  /** @type {Payload[]} */
  const batch = [];
  let jobs = 0;
  for await (const line of createInterface({ input: process.stdin })) {
    batch.push(JSON.parse(line));
    if (++jobs % AGGREGATES === 0) await peer.enqueue(batch.splice(0));
  }
  if (batch.length > 0) await peer.enqueue(batch);
  return jobs;
}
