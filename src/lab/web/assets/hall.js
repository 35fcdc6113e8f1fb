// The Shop's seat map: drawn from GET /seats, kept current by the feed.

import { byId, element, setText } from "./dom.js";
import { seatsOf } from "./shop-words.js";

const STATES = { "-": "free", h: "held", s: "sold" };

/** @type {Map<string, HTMLButtonElement>} By name, such as A-7. */
export const seats = new Map();

/** @param {{type: string, name: string, first: number, seats: string}[]} blocks */
export function drawHall(blocks) {
  seats.clear();
  const parts = [element("p", { className: "stage" }, "Stage")];
  blocks.forEach((block, index) => {
    const before = blocks[index - 1];
    if (block.type !== before?.type) parts.push(element("h3", {}, block.type));
    // Two blocks of one name are one row, with an aisle.
    if (block.name !== before?.name) parts.push(element("div", { className: "seat-row" }));
    else parts.at(-1).append(element("span", {}, block.name));
    parts.at(-1).append(...[...block.seats].map((state, at) => drawSeat(block, at, STATES[state])));
  });
  byId("hall").replaceChildren(...parts);
  count();
}

function drawSeat({ type, name: row, first }, index, state) {
  const seat = element("button", { type: "button", className: "seat" }, String(first + index));
  Object.assign(seat.dataset, { type, seat: `${row}-${first + index}` });
  seats.set(seat.dataset.seat, seat);
  setState(seat.dataset.seat, state);
  return seat;
}

/**
 * @param {string} name
 * @param {string} state
 */
function setState(name, state) {
  const seat = seats.get(name);
  if (!seat) return;
  seat.dataset.state = state;
  seat.ariaLabel = `${name}, ${state}`;
}

/** @param {import("./shop-client.js").Change} change */
export function applyChange({ order, released = [] }) {
  for (const name of released) setState(name, "free");
  const state = { held: "held", confirmed: "sold" }[order.status];
  if (state) for (const name of seatsOf(order)) setState(name, state);
  count();
}

function count() {
  const states = [...seats.values()].map((seat) => seat.dataset.state);
  const counts = Object.values(STATES).map(
    (state) => `${states.filter((one) => one === state).length} ${state}`,
  );
  setText(byId("hall-count"), counts.join(", "));
}
