// Measures what a message costs the database server with Sendoff and with Debezium, while writers
// go as fast as the reader keeps up. `scripts/peers debezium` runs this as:
//   node cost.js SENDOFF DEBEZIUM_CLASS_PATH SERVER SERVER_PID MESSAGES ROUNDS

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { columns, median, whole } from "./figures.js";
import { cpuSeconds, peakMebibytes, threadCpuSeconds } from "./processes.js";
import { DEBEZIUM_TABLE, startDebezium, startSendoff } from "./readers.js";
import { connect, inScratchDatabase } from "./scratch.js";
import { trickle } from "./trickle.js";
import { AGGREGATES, payload } from "./workload.js";

/** @import { Reader } from "./readers.js" */
/** @import { Connection, Server } from "./scratch.js" */

/**
 * @typedef {object} Entrant
 * @property {string} name
 * @property {(url: URL) => Promise<Reader | undefined>} start
 * @property {(numbers: number[]) => string} commit the SQL that saves these messages
 * @property {(database: Connection) => () => Promise<number>} [finished] counts the messages whose life
 *   is over, where that is later than their delivery
 * @property {string} [versus] the entrant that it is compared with
 */

const [WRITERS, PER_COMMIT] = [4, 20];
/** The writers wait when they are this far ahead, so the rate is one that the reader sustains. */
const MAX_AHEAD = 60_000;

const [sendoff, classPath] = process.argv.slice(2);
const server = /** @type {Server} */ (process.argv[4]);
const [serverPid, messages, rounds] = process.argv.slice(5).map(Number);

const CREATE_TABLE = `CREATE TABLE ${DEBEZIUM_TABLE} (
  id ${server === "MySQL" ? "CHAR(36)" : "UUID"} PRIMARY KEY, aggregatetype VARCHAR(255) NOT NULL,
  aggregateid VARCHAR(255) NOT NULL, type VARCHAR(255) NOT NULL, payload ${server === "MySQL" ? "JSON" : "JSONB"})`;
const READ_LOG = `table = "${DEBEZIUM_TABLE}"
source.read = "log"
source.columns = { message_id = "id", aggregate_type = "aggregatetype", aggregate_id = "aggregateid", event_type = "type" }\n`;
const DISCARD = 'destinations.discard.type = "discard"\n';

/** @param {number} n */
const values = (n) => `'ORDER', '${n % AGGREGATES}', 'ORDER_UPDATED', '${payload(n)}'`;

/**
 * Ids ascend, as those of UUID version 7 do. Random ones would time the primary key and not the reader.
 * @param {number} n
 */
const id = (n) => `'${n.toString(16).padStart(8, "0")}${randomUUID().slice(8)}'`;

/** @type {(numbers: number[], ids?: string[]) => string} */
const insert = (numbers, ids = numbers.map(id)) =>
  `INSERT INTO ${DEBEZIUM_TABLE} VALUES ${numbers.map((n, at) => `(${ids[at]}, ${values(n)})`)}`;

/** @param {number[]} numbers */
function insertAndDelete(numbers) {
  const ids = numbers.map(id);
  // Without the hint, MySQL scans the nearly empty table, and the writers deadlock.
  const hint = `/*+ INDEX(${DEBEZIUM_TABLE} PRIMARY) */`;
  return `BEGIN; ${insert(numbers, ids)}; DELETE ${hint} FROM ${DEBEZIUM_TABLE} WHERE id IN (${ids}); COMMIT`;
}

/** @param {number[]} numbers */
const enqueue = (numbers) =>
  `INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES ${numbers.map((n) => `(${values(n)})`)}`;

/**
 * Counts the rows that the clean-up has removed, by the lowest row number that is left.
 * @param {Connection} database
 */
function removedRows(database) {
  let removed = 0;
  return async () => {
    const [{ lowest }] = await database.rows(`SELECT MIN(id) AS lowest FROM outbox WHERE id > ${removed}`);
    if (lowest === null) return Infinity;
    return (removed = Number(lowest) - 1);
  };
}

/** @param {URL} url */
const debezium = (url) => startDebezium(classPath, url);
/** @param {URL} url */
const logReader = (url) => startSendoff(sendoff, url, READ_LOG + DISCARD);

/** With no reader, the writers show the highest rate and the lowest cost that any reader could have. */
const noReader = async () => undefined;
/** @type {(retention: string) => Entrant["start"]} */
const poller = (retention) => (url) => startSendoff(sendoff, url, `retention.completed = "${retention}"\n${DISCARD}`);

const [INSERT, BOTH] = ["Debezium, insert", "Debezium, insert and delete"];
/** @type {Entrant[]} */
const ENTRANTS = [
  { name: INSERT, start: debezium, commit: insert },
  { name: "Sendoff's log reader, insert", start: logReader, commit: insert, versus: INSERT },
  { name: "No reader, insert", start: noReader, commit: insert, versus: INSERT },
  { name: BOTH, start: debezium, commit: insertAndDelete },
  { name: "Sendoff's log reader, insert and delete", start: logReader, commit: insertAndDelete, versus: BOTH },
  { name: "No reader, insert and delete", start: noReader, commit: insertAndDelete, versus: BOTH },
  { name: "Sendoff's table, rows kept for 1 s", start: poller("1s"), commit: enqueue, finished: removedRows, versus: BOTH },
  { name: "Sendoff's table, rows deleted on delivery", start: poller("0s"), commit: enqueue, finished: removedRows, versus: BOTH },
];

/**
 * Runs `work` with a reader on a new database.
 * @template T
 * @param {Entrant["start"]} start
 * @param {(reader: Reader | undefined, database: Connection, writers: Connection[], url: URL) => Promise<T>} work
 */
function withReader(start, work) {
  return inScratchDatabase(server, async (url) => {
    const all = await Promise.all(Array.from({ length: WRITERS + 1 }, () => connect(server, url)));
    const [database, ...writers] = all;
    await database.rows(CREATE_TABLE);
    const reader = await start(new URL(url));
    try {
      return await work(reader, database, writers, new URL(url));
    } finally {
      await reader?.stop();
      // PostgreSQL does not drop a database while one of its slots is in use.
      const slots = "SELECT 1 FROM pg_replication_slots WHERE active";
      while (server === "PostgreSQL" && (await database.rows(slots)).length > 0) await sleep(50);
      await Promise.all(all.map((connection) => connection.end()));
    }
  });
}

/**
 * The id of the server's thread or process that runs this connection's statements.
 * @param {Connection} connection
 */
async function threadOf(connection) {
  const [{ thread }] = await connection.rows(
    server === "MySQL"
      ? "SELECT thread_os_id AS thread FROM performance_schema.threads WHERE processlist_id = CONNECTION_ID()"
      : "SELECT pg_backend_pid() AS thread",
  );
  return Number(thread);
}

/** @param {Entrant} entrant */
function sustain({ start, commit, finished: counter }) {
  return withReader(start, async (reader, database, writers) => {
    let [written, finished] = [0, 0];
    const delivered = reader?.delivered ?? (async () => written);
    const count = counter?.(database) ?? delivered;

    /** @param {number} end how many messages have been written and finished when this returns */
    async function writeUpTo(end) {
      const writing = writers.map(async (writer) => {
        while (written < end) {
          if (written - finished >= MAX_AHEAD) await sleep(10);
          else await writer.rows(commit(Array.from({ length: Math.min(PER_COMMIT, end - written) }, () => written++)));
        }
      });
      const watching = async () => {
        while (finished < end || (await delivered()) < end) {
          await sleep(written < end ? 250 : 50);
          finished = Math.min(await count(), written);
        }
      };
      await Promise.all([...writing, watching()]);
    }

    // The first half warms up the caches and Java's compiler.
    const warmUp = Math.ceil(messages / 2);
    await writeUpTo(warmUp);
    const threads = await Promise.all(writers.map(threadOf));
    const spent = () => [cpuSeconds(serverPid), threadCpuSeconds(threads), reader ? cpuSeconds(reader.pid) : 0, performance.now() / 1000];
    const before = spent();
    await writeUpTo(warmUp + messages);
    const [cost, writing, own, time] = spent().map((seconds, at) => ((seconds - before[at]) / messages) * 1e6);
    const total = await delivered();
    if (total !== written) throw new Error(`${written} messages were written, but ${total} were delivered`);
    return { rate: 1e6 / time, cost, writing, own, memory: reader ? peakMebibytes(reader.pid) : 0 };
  });
}

const TRICKLES = [
  { name: "Sendoff's log reader", toml: READ_LOG, commit: insert },
  { name: "Sendoff's table", toml: "", commit: enqueue },
];

/** @param {(typeof TRICKLES)[number]} entrant */
const singleCommits = ({ toml, commit }) =>
  withReader(noReader, (_, database, __, url) =>
    trickle(url, (url, hook) => startSendoff(sendoff, url, toml + hook), (n) => database.rows(commit([n]))),
  );

/** @param {Awaited<ReturnType<typeof sustain>>[][]} results the entrants' figures in each round */
function table(results) {
  const rows = ENTRANTS.map(({ name, versus }, index) => {
    const other = ENTRANTS.findIndex((entrant) => entrant.name === versus);
    /** @param {"rate" | "cost" | "writing" | "own" | "memory"} key */
    const figure = (key) => whole(median(results.map((round) => round[index][key])));
    /** @param {"rate" | "cost"} key */
    const ratio = (key) => (versus ? median(results.map((round) => round[index][key] / round[other][key])).toFixed(2) : "");
    return [name, figure("rate"), ratio("rate"), figure("cost"), ratio("cost"), figure("writing"), figure("own"), figure("memory")];
  });
  return columns([[server, "A second", "Ratio", "Server CPU, µs", "Ratio", "Writers' part, µs", "Reader's CPU, µs", "Reader's MiB"], ...rows], 1);
}

/** @param {Awaited<ReturnType<typeof trickle>>[][]} results the figures of `TRICKLES` in each round */
function trickleTable(results) {
  const rows = TRICKLES.map(({ name }, index) => {
    const keys = /** @type {const} */ (["delay", "requests"]);
    return [name, ...keys.map((key) => median(results.map((round) => round[index][key])).toFixed(2))];
  });
  return columns([["200 single commits a second", "Milliseconds to a webhook", "Requests for each"], ...rows], 1);
}

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));
// A reader that has lost a message would be awaited for ever.
setTimeout(() => {
  throw new Error("the readers took too long");
}, Math.min(rounds * (300_000 + 10 * messages), 2 ** 31 - 1)).unref();

const results = /** @type {Parameters<typeof table>[0]} */ ([]);
const trickles = /** @type {Parameters<typeof trickleTable>[0]} */ ([]);
for (let number = 1; number <= rounds; number++) {
  console.error(`Round ${number} of ${rounds} on ${server}`);
  const round = [];
  for (const entrant of ENTRANTS) {
    const figures = await sustain(entrant);
    console.error(`  ${entrant.name}: ${whole(figures.rate)} a second, ${whole(figures.cost)} µs`);
    round.push(figures);
  }
  results.push(round);
  trickles.push([]);
  for (const entrant of TRICKLES) trickles[number - 1].push(await singleCommits(entrant));
}
console.log(`${table(results)}\n\n${trickleTable(trickles)}\n`);
console.log(`Rounds: ${rounds}. Figures are medians. Ratios are to Debezium, and each is taken within a round.\n`);
