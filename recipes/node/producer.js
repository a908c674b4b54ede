// Runs a recipe as crates/sendoff-cli/tests/cli/producers tells it to. The argument is a URL.

import { createInterface } from "node:readline";
import mysql from "mysql2/promise";
import pg from "pg";
import * as mysqlOutbox from "./outbox-mysql.js";
import * as postgresOutbox from "./outbox-postgres.js";

/**
 * @typedef {Parameters<typeof mysqlOutbox.enqueue>[1]} Message
 * @typedef {{query(sql: string): Promise<unknown>, end(): Promise<void>}} Connection
 * @param {string} url
 * @returns {Promise<[Connection, (message: Message) => Promise<boolean>]>}
 */
async function connect(url) {
  if (url.startsWith("postgres:")) {
    const client = new pg.Client(url);
    await client.connect();
    return [client, (message) => postgresOutbox.enqueue(client, message)];
  }
  const connection = await mysql.createConnection(url);
  return [connection, (message) => mysqlOutbox.enqueue(connection, message)];
}

const [connection, enqueue] = await connect(process.argv[2]);
const order = { aggregateType: "ORDER", aggregateId: "42", eventType: "ORDER_UPDATED" };
await connection.query("BEGIN");
for await (const line of createInterface({ input: process.stdin })) {
  const [command, text, key] = line.split("\t");
  let reply = "ok";
  if (command === "enqueue") {
    reply = await enqueue({ ...order, payload: text, key: key || undefined }).then(
      (saved) => (saved ? "saved" : "duplicate"),
      (error) => `error ${error}`,
    );
  } else if (command === "sql") {
    await connection.query(text);
  } else {
    await connection.query(command);
    await connection.query("BEGIN");
  }
  console.log(reply);
}
await connection.end();
