// A crowd for the Shop. Each of its buyers is a client like the visitor's own.

import { sleep } from "./dom.js";
import { Client, randomKey } from "./shop-client.js";

export const CROWD = 50;
const ARRIVAL_MS = 3000;
const THINKING_MS = 3000;

/**
 * @param {string[]} types As many times each as it has seats.
 * @param {(outcome: string) => void} report Is told how each buyer's visit ended.
 */
export function sendCrowd(types, report) {
  const failed = (/** @type {{status: number}} */ error) =>
    error.status === 409 ? "got no seats" : "got no clear answer";
  return Promise.all(Array.from({ length: CROWD }, () => visit(types).catch(failed).then(report)));
}

/** @param {string[]} types */
async function visit(types) {
  const below = (/** @type {number} */ limit) => Math.floor(Math.random() * limit);
  await sleep(below(ARRIVAL_MS));
  const client = await Client.enter(randomKey());
  const order = await client.hold([{ type: types[below(types.length)], quantity: 1 + below(4) }]);
  await sleep(below(THINKING_MS));
  const mood = below(10);
  if (mood === 0) return "walked away from a hold";
  const { status } = await (mood === 1 ? client.cancel(order) : client.confirm(order));
  return status === "confirmed" ? "bought" : "cancelled";
}
