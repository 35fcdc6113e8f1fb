// The API's orders, changes and refusals, as a visitor would say them.

import { counted } from "./dom.js";

/** @typedef {import("./shop-client.js").Order} Order */

const ANIMALS =
  `Badger Bison Crane Dingo Falcon Ferret Gecko Heron Ibis Koala Lemur Lynx Marten Moose
  Newt Ocelot Orca Otter Panda Puffin Quail Raven Robin Seal Stork Tapir Toucan Walrus Wombat Wren
  Yak Zebra`.split(/\s+/);

/**
 * A name that a class can call out. Every page gives a buyer the same one.
 * @param {string} buyer
 */
export function nameOf(buyer) {
  const hash = [...buyer].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 28800, 7);
  return `${ANIMALS[hash % ANIMALS.length]} ${100 + Math.floor(hash / ANIMALS.length)}`;
}

/** @param {Order} order */
export const seatsOf = (order) => (order.items ?? []).flatMap((item) => item.seats ?? []);

/** @param {Order} order */
export function goods(order) {
  const wanted = ({ quantity, type }) => `${counted(quantity, "seat")} in the ${type}`;
  return seatsOf(order).join(", ") || (order.items ?? []).map(wanted).join(" and ");
}

/** @param {import("./shop-client.js").Change} change */
export function deed({ kind, order, released }) {
  const what = goods(order);
  if (order.status === "waiting") return `waits for ${what}`;
  if (kind === "offered") return `is offered ${what}`;
  if (kind === "changed") return `now has ${what}`;
  if (kind === "expired") return `let the hold on ${what} run out`;
  if (kind === "cancelled") return released?.length ? `gave back ${what}` : "stopped waiting";
  return order.status === "held" ? `holds ${what}` : `bought ${what}`;
}

/** @param {Order} order One of the visitor's own. */
export const standing = (order) =>
  ({
    held: `You hold ${goods(order)}. Confirm before the time runs out.`,
    confirmed: `You have bought ${goods(order)}.`,
    waiting: `You are on the waiting list for ${goods(order)}.`,
    cancelled: `You have given up ${goods(order)}.`,
    expired: `Your hold on ${goods(order)} ran out.`,
  })[order.status];

/** @param {import("./api.js").CallFailed} error */
export function refusal({ status, message, problem }) {
  if (status === 0 || status === 503) return "No clear answer came. Your list shows what you have.";
  const words = {
    seat_taken: `Too late: somebody had taken ${problem.seats?.join(", ")} first.`,
    sold_out: "Not that many seats were free there. You can join the waiting list.",
    not_together: "That many seats were free, but not side by side.",
    buyer_limit: "That would take you past the limit for one buyer.",
    hold_expired: "Too late: the hold had run out.",
  };
  return words[problem.code] ?? message;
}
