// The Shop view: a visitor picks, holds and buys seats, while the feed shows everyone else's.

import { call, serverNow } from "./api.js";
import { CROWD, sendCrowd } from "./crowd.js";
import { attempt, byId, element, enable, isInSight, notify, onSubmit, setText } from "./dom.js";
import { applyChange, drawHall, seats } from "./hall.js";
import { Client, randomKey } from "./shop-client.js";
import { deed, goods, nameOf, refusal, seatsOf, standing } from "./shop-words.js";

/** @typedef {import("./shop-client.js").Order} Order */

const SECRET_KEY = "boxoffice-visitor";
const FEED_LINES = 8;

/** @type {Client | undefined} */
let client;
/** @type {AbortController | undefined} Present while the feed is followed. */
let following;
/** @type {Order[]} The visitor's own that have not ended. */
let orders = [];
let ordersAsked = 0;
/** A pick outlasts the loss of its seat: only the server's answer says who was first. */
const picks = new Set();

const isCurrent = () => !byId("hall").classList.contains("stale");

export function open() {
  if (!following) follow();
}

/** @param {{hall: ?string}} [status] */
export function beat(status) {
  const isWanted = status && isInSight("shop");
  const isOutdated = isCurrent() && status?.hall && status.hall !== client.hall;
  if (!isWanted || isOutdated) following?.abort();
  if (isWanted && (!following || isOutdated)) follow();
}

async function follow() {
  const mine = new AbortController();
  following = mine;
  byId("hall").classList.add("stale");
  try {
    let cursor = await enter(mine.signal);
    for (;;) {
      const { items, next } = await client.changes(cursor, mine.signal);
      items.forEach(hear);
      cursor = next;
      // A place in the waiting list also moves with other people's orders.
      const waits = orders.some((order) => order.status === "waiting");
      if (items.some(({ order }) => waits || order.buyer === client.buyer)) await readOrders();
    }
  } catch (error) {
    if (following !== mine) return;
    following = undefined;
    byId("hall").classList.add("stale");
    if (!mine.signal.aborted) notify("shop-error", `The seats are out of date. ${error.message}`);
  }
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<string>} Where the feed goes on.
 */
async function enter(signal) {
  if (!localStorage.getItem(SECRET_KEY)) localStorage.setItem(SECRET_KEY, randomKey());
  const entered = await Client.enter(localStorage.getItem(SECRET_KEY));
  const [event, map] = await Promise.all([entered.event(), entered.seats()]);
  signal.throwIfAborted();
  if (entered.hall !== client?.hall) {
    picks.clear();
    byId("best-type").replaceChildren(
      ...event.types.map(({ name }) => element("option", {}, name)),
    );
  }
  // Earlier news may have been overtaken while the feed was not followed.
  tell(`${client && entered.hall !== client.hall ? "This is a new hall. " : ""}Pick your seats.`);
  client = entered;
  setText(byId("hall-name"), event.name);
  setText(byId("visitor"), nameOf(client.buyer));
  const rules = `One buyer may have ${event.max_per_buyer}, and a hold lasts ${event.hold_seconds} seconds.`;
  setText(byId("shop-rules"), rules);
  byId("feed").replaceChildren();
  drawHall(map.rows);
  await readOrders();
  drawPicks();
  byId("hall").classList.remove("stale");
  notify("shop-error");
  return map.cursor;
}

/** @param {import("./shop-client.js").Change} change */
function hear(change) {
  const { kind, order } = change;
  applyChange(change);
  const isMine = order.buyer === client.buyer;
  const line = element("li", {}, element("b", {}, nameOf(order.buyer)), ` ${deed(change)}`);
  line.classList.toggle("mine", isMine);
  byId("feed").prepend(line);
  byId("feed").children[FEED_LINES]?.remove();
  if (isMine) tell(`${kind === "offered" ? "Your turn has come. " : ""}${standing(order)}`);
}

/**
 * @param {string} news
 * @param {boolean} [isBad]
 */
function tell(news, isBad = false) {
  setText(byId("shop-news"), news);
  byId("shop-news").classList.toggle("refused", isBad);
}

async function readOrders() {
  const asked = ++ordersAsked;
  const all = await client.orders();
  if (asked !== ordersAsked) return;
  const live = all.filter(({ status }) => ["held", "confirmed", "waiting"].includes(status));
  live.sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
  // Redrawing would take a button from under a finger.
  if (JSON.stringify(live) !== JSON.stringify(orders)) {
    byId("orders").replaceChildren(...live.map(drawOrder));
  }
  orders = live;
  byId("no-orders").hidden = orders.length > 0;
  const mine = orders.flatMap(seatsOf);
  for (const [name, seat] of seats) seat.classList.toggle("mine", mine.includes(name));
  countDown();
}

/** @param {Order} order */
function drawOrder(order) {
  const button = (className, label, action) => {
    const made = element("button", { type: "button", className }, label);
    made.dataset.once = "";
    made.addEventListener("click", () => act(made, action));
    return made;
  };
  const [state, undo] = {
    held: [element("time", { dateTime: order.expires_at }), "Cancel"],
    confirmed: ["bought", "Give back"],
    waiting: [`number ${order.position} in line`, "Leave"],
  }[order.status];
  const words = element("p", {}, element("b", {}, goods(order)), " ", element("span", {}, state));
  const line = element("li", { className: order.status }, words);
  if (order.status === "held") {
    line.append(button("primary confirm", "Confirm", () => client.confirm(order)));
  }
  line.append(button("cancel", undo, () => client.cancel(order)));
  return line;
}

/** Only the feed says that a hold has ended. */
function countDown() {
  for (const time of byId("orders").querySelectorAll("time")) {
    const seconds = Math.ceil((Date.parse(time.dateTime) - serverNow()) / 1000);
    setText(time, seconds > 0 ? `held for ${seconds} s more` : "running out");
  }
}

/**
 * The feed tells of a success, in order with all that follows it. A refusal changes nothing, so it
 * is told here.
 * @param {HTMLElement} button
 * @param {() => Promise<Order>} action
 */
async function act(button, action) {
  if (!client) return;
  enable(button, false);
  await action().catch((error) => tell(refusal(error), true));
  enable(button, true);
  drawPicks();
}

function drawPicks() {
  for (const [name, seat] of seats) seat.ariaPressed = String(picks.has(name));
  enable(byId("hold"), picks.size > 0);
  setText(
    byId("hold"),
    picks.size > 2 ? `Hold ${picks.size} seats` : `Hold ${[...picks].join(", ")}`,
  );
}

function holdPicks() {
  const byType = Object.groupBy(picks, (name) => seats.get(name).dataset.type);
  const items = Object.entries(byType).map(([type, names]) => ({ type, seats: names }));
  const drop = (/** @type {string[]} */ names) => {
    for (const name of names) picks.delete(name);
  };
  return client.hold(items).then(
    (order) => drop(seatsOf(order)),
    (error) => {
      drop(error.problem.seats ?? []);
      throw error;
    },
  );
}

function wish() {
  const { type, quantity, apart } = Object.fromEntries(new FormData(byId("best-form")));
  return [{ type, quantity: Number(quantity), ...(apart && { apart: true }) }];
}

byId("hall").addEventListener("click", (/** @type {Event} */ event) => {
  const { seat, state } = event.target.dataset;
  if (!seat) return;
  if (picks.has(seat)) picks.delete(seat);
  else if (state === "free") picks.add(seat);
  else tell(`${seat} is ${state}.`);
  drawPicks();
});

byId("hold").addEventListener("click", () => act(byId("hold"), holdPicks));
onSubmit(byId("best-form"), () => act(byId("best"), () => client.hold(wish())));
byId("wait").addEventListener("click", () => act(byId("wait"), () => client.wait(wish())));

byId("new-hall")?.addEventListener("click", () =>
  attempt("shop-error", async () => {
    beat(await call("POST", "/shop"));
    setText(byId("crowd-state"), "");
  }),
);

byId("crowd")?.addEventListener("click", async () => {
  const [types, tally] = [[...seats.values()].map((seat) => seat.dataset.type), new Map()];
  enable(byId("crowd"), false);
  setText(byId("crowd-state"), `${CROWD} buyers are on their way.`);
  await sendCrowd(types, (outcome) => {
    tally.set(outcome, (tally.get(outcome) ?? 0) + 1);
    const counts = [...tally].map(([what, count]) => `${count} ${what}`);
    setText(byId("crowd-state"), `Of ${CROWD} buyers: ${counts.join(", ")}.`);
  });
  enable(byId("crowd"), true);
});

setInterval(countDown, 250);
