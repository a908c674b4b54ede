// What Linux knows of a process.

import { readFileSync } from "node:fs";

const TICKS_PER_SECOND = 100;

/**
 * The user and system time of a process or thread, and then those of its children that have ended.
 * @param {string} directory its directory in /proc
 */
const times = (directory) =>
  readFileSync(`${directory}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15).map((ticks) => Number(ticks) / TICKS_PER_SECOND);

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number);

/**
 * The CPU time of a server. PostgreSQL does its work in children, and the time of those that have
 * ended is in their parent's figures.
 * @param {number} pid
 * @returns {number}
 */
export function cpuSeconds(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).map(Number);
  return sum([...times(`/proc/${pid}`), ...children.map(cpuSeconds)]);
}

/**
 * The CPU time of these threads alone. A process with one thread has that thread's id.
 * @param {number[]} ids
 */
export const threadCpuSeconds = (ids) => sum(ids.flatMap((id) => times(`/proc/${id}/task/${id}`).slice(0, 2)));

/** @param {number} pid */
export const peakMebibytes = (pid) => Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)?.[1]) / 1024;
