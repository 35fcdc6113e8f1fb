// Moves the seat map that the server has drawn for a lane.

/** @typedef {[seconds: number, sold: number]} Reading */

/**
 * The outline of so many seats, filled column by column, as in draw/lane.rs.
 * @param {number} seats
 * @param {number} rows
 */
const block = (seats, rows) => `M0 0H${Math.floor(seats / rows) + 1}V${seats % rows}h-1V${rows}H0Z`;

const NUMBERS = new Intl.NumberFormat("en-US");

/**
 * @param {HTMLElement} lane
 * @param {number} sold
 * @param {number} capacity
 */
export function fillSeats(lane, sold, capacity) {
  const count = lane.querySelector(".count b");
  if (count.textContent === NUMBERS.format(sold)) return;
  count.textContent = NUMBERS.format(sold);
  const rows = Number(lane.querySelector(".seats").dataset.rows);
  lane.querySelector(".taken").setAttribute("d", block(Math.min(sold, capacity), rows));
  lane.querySelector(".spill").setAttribute("d", block(Math.max(sold - capacity, 0), rows));
  lane.classList.toggle("over", sold > capacity);
}

/**
 * Between two readings the seats fill evenly.
 * @param {Reading[]} readings
 * @param {number} seconds
 */
export function soldAt(readings, seconds) {
  const next = readings.findIndex(([time]) => time > seconds);
  if (next < 1) return readings.at(next)?.[1] ?? 0;
  const [[from, before], [to, after]] = [readings[next - 1], readings[next]];
  return Math.floor(before + ((after - before) * (seconds - from)) / (to - from));
}

/**
 * When the last ticket was first seen.
 * @param {Reading[]} readings
 */
export const finishTime = (readings) =>
  readings.find(([, sold]) => sold === readings.at(-1)[1])?.[0] ?? 0;
