// graphile-worker with batching. It keeps no order, and deletes a job that is done.

import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { connectionString, measure } from "./peer.js";

/** @import { Payload } from "./workload.js" */

// A local queue of 2,000 was about a tenth faster than one of 500 or 10,000. From 4 to 200 concurrent
// jobs made little difference, and holding completions back for 50 ms was slower. A delay of 0 still
// batches them; -1 would not.
const SETTINGS = {
  concurrentJobs: 200,
  localQueue: { size: 2000 },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
};

// By default it logs a line for each job.
const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});
const producer = await makeWorkerUtils({ connectionString, logger });
await producer.migrate();

await measure({
  enqueue: (payloads) => producer.addJobs(payloads.map((payload) => ({ identifier: "order", payload }))),
  start: (handle) =>
    run({
      connectionString,
      logger,
      noHandleSignals: true,
      parsedCronItems: [],
      preset: { worker: SETTINGS },
      taskList: { order: (payload) => handle(/** @type {Payload} */ (payload)) },
    }),
  unfinished: "SELECT FROM graphile_worker._private_jobs",
  ordered: false,
});
