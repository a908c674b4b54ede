// pg-boss with `key_strict_fifo`. Like Sendoff, it keeps each key's order and the finished rows.

import { PgBoss } from "pg-boss";
import { connectionString, measure } from "./peer.js";
import { AGGREGATES } from "./workload.js";

/** @import { Job } from "pg-boss" */
/** @import { Payload } from "./workload.js" */

// Each fetch finds the first job of every key, so large batches pay: one worker with 1,000 was a third
// as fast. Two workers that share the keys were ahead of one with 10,000, and of two with 2,500.
// Without the burst, a worker fetches only once a polling interval, here the shortest allowed.
const SETTINGS = {
  batchSize: 5000,
  localConcurrency: 2,
  burstWhenBatchFull: true,
  pollingIntervalSeconds: 0.5,
};

const boss = new PgBoss({ connectionString, supervise: false, schedule: false });
await boss.start();
await boss.createQueue("orders", { policy: "key_strict_fifo", partition: true });

await measure({
  // Jobs of one insert have no order among themselves, which is why each is of another key.
  enqueue: (payloads) =>
    boss.insert(
      "orders",
      payloads.map((data) => ({ data, singletonKey: String(data.n % AGGREGATES) })),
    ),
  start: (handle) =>
    boss.work("orders", SETTINGS, async (/** @type {Job<Payload>[]} */ jobs) => {
      for (const job of jobs) handle(job.data);
    }),
  unfinished: "SELECT FROM pgboss.job WHERE name = 'orders' AND state <> 'completed'",
  ordered: true,
});
