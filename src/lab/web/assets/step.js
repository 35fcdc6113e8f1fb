// The Step view: sends the learner's moves, and shows the board that comes back.

import { call } from "./api.js";
import {
  attempt,
  byId,
  counted,
  enable,
  isInSight,
  notify,
  onSubmit,
  place,
  setText,
} from "./dom.js";
import { fill, remember, settingsOf } from "./link.js";
import { offerSources } from "./source.js";

/**
 * @typedef {{id: string, turn: number, moves: string, html: string, challenge: string,
 *   buyers: {name: string, is_done: boolean, waits: boolean, has_lease: boolean}[],
 *   has_leases: boolean, can_go_on: boolean, trouble: ?string}} Game
 */

const MAX_QUEUED = 16;
/** Longer than a step can wait for a server. */
const PATIENCE = { seconds: 60 };

const board = byId("game");
const form = byId("step-form");

/** @type {Game | undefined} */
let game;
/** @type {URLSearchParams} What the game was started with, and its moves so far. */
let settings;
/** The game could not be started for want of a connection. */
let isOwed = false;
let queue = Promise.resolve();
let queued = 0;

/**
 * Quick clicks are played in the order in which they were made.
 * @param {() => Promise<void>} action
 */
function enqueue(action) {
  queued += 1;
  board.ariaBusy = "true";
  queue = queue.then(async () => {
    notify("step-note");
    await attempt("step-error", action);
    queued -= 1;
    board.ariaBusy = String(queued > 0);
  });
}

/** @param {URLSearchParams} [linked] */
export function open(linked) {
  if (!linked) return;
  const missed = fill(form, linked);
  const wanted = settingsOf(form);
  if (!missed && linked.has("moves")) wanted.set("moves", linked.get("moves"));
  enqueue(async () => {
    await start(wanted);
    notify("step-note", missed);
  });
}

/**
 * The server ends a game that it does not hear of.
 * @param {object} [status]
 */
export async function beat(status) {
  if (!status) return;
  if (isOwed && queued === 0 && isInSight("step")) return enqueue(() => start(settings));
  if (!game?.can_go_on) return;
  const asked = game;
  const isCurrent = () => game === asked && queued === 0;
  try {
    const missed = await call("GET", `/games/${game.id}?turn=${game.turn}`, { seconds: 6 });
    if (missed && isCurrent()) show(missed);
  } catch (error) {
    if (error.status === 404 && isCurrent() && isInSight("step")) enqueue(resume);
  }
}

/** @param {URLSearchParams} wanted */
async function start(wanted) {
  end();
  [game, settings, isOwed] = [undefined, wanted, false];
  remember("step", settings);
  const body = {
    strategy: settings.get("strategy"),
    event: settings.get("event")?.trim() || byId("event").placeholder,
    one_instance: settings.get("instances") === "1",
    moves: settings.get("moves") ?? "",
  };
  try {
    const started = await call("POST", "/games", { body, ...PATIENCE });
    show(started);
    offerSources(started.sources);
  } catch (error) {
    isOwed = error.status === 0;
    for (const id of ["game", "challenge", "source", "source-tabs"]) byId(id).replaceChildren();
    for (const button of byId("moves").querySelectorAll("button")) enable(button, false);
    throw error;
  }
}

async function resume() {
  await start(settings);
  const moves = counted(game.moves.length, "move");
  const note = `The game had ended on the server, so a new one has replayed your ${moves}.`;
  if (game.moves) notify("step-note", note);
}

function end() {
  if (game) call("DELETE", `/games/${game.id}`, { keepalive: true }).catch(() => {});
}

/** @param {Game} next */
function show(next) {
  if (next.challenge !== game?.challenge) place(byId("challenge"), next.challenge);
  game = next;
  place(board, game.html);
  for (const { name, is_done, waits, has_lease } of game.buyers) {
    const [step, lease] = [byId(`step-${name}`), byId(`lease-${name}`)];
    setText(step, is_done ? `${name} is done` : waits ? `Try ${name} again` : `Step ${name}`);
    enable(step, game.can_go_on && !is_done);
    enable(lease, game.can_go_on && has_lease);
    lease.hidden = !game.has_leases;
  }
  notify("step-error", game.trouble);
  setText(byId("last-move"), board.querySelector(".moments li:last-child p")?.textContent ?? "");
  if (game.moves) settings.set("moves", game.moves);
  remember("step", settings);
}

/** @param {HTMLElement | null} button */
function move(button) {
  if (!button || queued >= MAX_QUEUED) return;
  const body = { [button.dataset.move]: button.dataset.buyer };
  const send = async () => show(await call("POST", `/games/${game.id}`, { body, ...PATIENCE }));
  enqueue(async () => {
    if (!game) throw new Error("There is no game. Start again.");
    if (!game.can_go_on) return show(game);
    bringBuyersIntoSight();
    await send().catch((error) =>
      error.status === 404 ? resume().then(send) : Promise.reject(error),
    );
  });
}

/** On a phone they start below the form, behind the dock. */
function bringBuyersIntoSight() {
  const [cards, dock] = [board.querySelector(".board"), byId("moves").parentElement];
  const isHidden = cards.getBoundingClientRect().bottom > dock.getBoundingClientRect().top;
  if (isHidden && scrollY === 0 && byId("sources").hidden) cards.scrollIntoView();
}

onSubmit(form, () => {
  const wanted = settingsOf(form);
  enqueue(() => start(wanted));
});

let isPointing = false;
for (const type of ["pointerdown", "keydown"]) {
  form.addEventListener(type, () => {
    isPointing = type === "pointerdown";
  });
}

form.addEventListener("change", (/** @type {Event} */ event) => {
  if (!(event.target instanceof HTMLSelectElement)) return;
  form.requestSubmit();
  // Letters belong to a list while it has the focus. Who used the mouse is done with the list.
  if (isPointing) event.target.blur();
});

byId("moves").addEventListener("click", (/** @type {Event} */ event) =>
  move(event.target.closest("[data-move]")),
);

addEventListener("keydown", (event) => {
  const isShortcut = /^[ab]$/i.test(event.key) && !(event.ctrlKey || event.metaKey || event.altKey);
  if (!isShortcut || event.target.matches("input, select") || !isInSight("step")) return;
  move(byId(`step-${event.key.toUpperCase()}`));
});

addEventListener("pagehide", end);
