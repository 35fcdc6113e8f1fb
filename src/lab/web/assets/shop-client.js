// A client of the public API, for one buyer and one event. The paths, bodies and answers are the
// API's own. They go through the page's backend only because that is where the token is kept.

import { call } from "./api.js";
import { sleep } from "./dom.js";

/**
 * @typedef {{type: string, quantity?: number, seats?: string[], apart?: boolean}} Item
 * @typedef {{id: string, buyer: string, status: string, quantity: number, items: Item[],
 *   expires_at: ?string, position?: number}} Order
 * @typedef {{kind: string, at: string, order: Order, released?: string[]}} Change
 */

const WAIT_SECONDS = 20;
const TRIES = 4;

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export class Client {
  /** @param {string} secret Whoever knows it is this buyer. */
  static async enter(secret) {
    const headers = { "X-Visitor": secret };
    return Object.assign(new Client(), await call("GET", "/shop", { headers }), { headers });
  }

  hall = "";
  buyer = "";
  headers = {};

  event = () => this.#read("");

  /** The map's `cursor` is where the feed goes on, so no change falls between the two. */
  seats = () => this.#read("/seats");

  /**
   * Waits until there is a change.
   * @param {string} cursor
   * @param {AbortSignal} signal
   * @returns {Promise<{items: Change[], next: string}>}
   */
  changes(cursor, signal) {
    const query = new URLSearchParams({ after: cursor, wait: `${WAIT_SECONDS}s` });
    return this.#read(`/changes?${query}`, { signal, seconds: WAIT_SECONDS + 10 });
  }

  /** @returns {Promise<Order[]>} */
  orders = async () => (await this.#read(`/orders?buyer=${this.buyer}&limit=1000`)).items;

  /** @param {Item[]} items */
  hold = (items) => this.#place("/holds", items);

  /** @param {Item[]} items */
  wait = (items) => this.#place("/waitlist", items);

  /** @param {Order} order */
  confirm = (order) => this.#write(`/orders/${order.id}/confirm`, {});

  /**
   * Dropping a hold must not cancel an order that was paid for in the meantime.
   * @param {Order} order
   */
  cancel = (order) =>
    this.#write(`/orders/${order.id}/cancel`, order.status === "held" ? { only_if: "held" } : {});

  #read(path, options) {
    return call("GET", `/shop/events/${this.hall}${path}`, { headers: this.headers, ...options });
  }

  /** One key for all tries, so that they make one order at most. */
  #place(path, items) {
    return this.#write(path, { buyer: this.buyer, items }, { "Idempotency-Key": randomKey() });
  }

  /**
   * Every write here is safe to repeat, so one that got no clear answer is sent again.
   * @returns {Promise<Order>}
   */
  async #write(path, body, headers) {
    const options = { body, headers: { ...this.headers, ...headers } };
    for (let tries = 1; ; tries += 1) {
      try {
        return await call("POST", `/shop/events/${this.hall}${path}`, options);
      } catch (error) {
        if (tries === TRIES || ![0, 503].includes(error.status)) throw error;
        await sleep(1000);
      }
    }
  }
}
