// A database for one measurement.

import { randomBytes } from "node:crypto";
import mysql from "mysql2/promise";
import pg from "pg";

/** @typedef {"PostgreSQL" | "MySQL"} Server */

/**
 * @template T
 * @param {Server} server
 * @param {(url: string) => Promise<T>} work
 * @returns {Promise<T>}
 */
export async function inScratchDatabase(server, work) {
  const isPostgres = server === "PostgreSQL";
  const variable = isPostgres ? "SENDOFF_TEST_POSTGRES" : "SENDOFF_TEST_MYSQL";
  const admin = process.env[variable] ?? "";
  const url = URL.parse(admin);
  if (!url) throw new Error(`${variable} must be the URL of a ${server} server`);
  const name = `sendoff_peers_${randomBytes(8).toString("hex")}`;
  url.pathname = name;

  /** @param {string} statement */
  const execute = async (statement) => {
    /** @type {{ query(statement: string): Promise<unknown>, end(): Promise<void> }} */
    const client = isPostgres ? new pg.Pool({ connectionString: admin }) : mysql.createPool(admin);
    try {
      await client.query(statement);
    } catch (cause) {
      throw new Error(`${statement} failed on the server in ${variable}: ${cause}`, { cause });
    } finally {
      await client.end();
    }
  };

  await execute(`CREATE DATABASE ${name}`);
  try {
    return await work(url.href);
  } finally {
    // The queries of a program that has ended may still be running.
    await execute(`DROP DATABASE ${name}${isPostgres ? " WITH (FORCE)" : ""}`);
  }
}
