// The Step view: sends the learner's moves, and shows the board that comes back.

import { call } from "./api.js";
import { attempt, byId, notify, onSubmit, place, setText } from "./dom.js";

const MAX_QUEUED = 16;
/** Comments, strings and keywords, each in the group of its class. */
const RUST =
  /(?<comment>\/\/.*)|(?<string>"[^"]*")|(?<keyword>\b(?:async|await|const|else|fn|if|let|loop|match|mut|pub|return|static|use)\b)|\w+|[^\w/"]+|./g;

const board = byId("game");
const form = byId("step-form");

/** @type {string | undefined} */
let gameId;
let queue = Promise.resolve();
let queued = 0;

/**
 * Quick clicks are played in the order in which they were made.
 * @param {() => Promise<void>} action
 */
function enqueue(action) {
  if (queued === MAX_QUEUED) return;
  queued += 1;
  board.ariaBusy = "true";
  queue = queue.then(async () => {
    await attempt("step-error", action);
    queued -= 1;
    board.ariaBusy = String(queued > 0);
  });
}

export function openGame() {
  if (!gameId && queued === 0) enqueue(startGame);
}

async function startGame() {
  await endGame();
  const fields = new FormData(form);
  const body = {
    strategy: fields.get("strategy"),
    event: fields.get("event"),
    one_instance: Boolean(fields.get("one_instance")),
  };
  const { id, html, source } = await call("POST", "/games", { body });
  gameId = id;
  board.inert = false;
  place(board, html);
  showSource(source);
}

async function endGame() {
  const id = gameId;
  gameId = undefined;
  board.inert = true;
  if (id) await call("DELETE", `/games/${id}`, { keepalive: true });
}

/** The server ends a game that it does not hear of. A lost connection has its own notice. */
export async function keepGameAlive() {
  const id = gameId;
  if (!id) return;
  await call("GET", `/games/${id}`, { seconds: 6 }).catch((error) => {
    if (error.status !== 404 || id !== gameId) return;
    gameId = undefined;
    board.inert = true;
    notify("step-error", "This game has timed out, and its locks were released. Start again.");
  });
}

/** @param {HTMLElement | null} button */
function move(button) {
  if (!button || button.ariaDisabled === "true") return;
  const body = { [button.dataset.move]: button.dataset.buyer };
  enqueue(async () => {
    if (!gameId) throw new Error("This game has ended. Start again.");
    place(board, (await call("POST", `/games/${gameId}`, { body })).html);
    const news = board.querySelectorAll(".moments li:last-child, .won, .held");
    setText(byId("last-move"), [...news].map((part) => part.textContent).join(" "));
  });
}

/** @param {string} source */
function showSource(source) {
  const pieces = [...source.matchAll(RUST)].map(({ 0: textContent, groups }) => {
    const className = Object.keys(groups).find((name) => groups[name]);
    if (!className) return textContent;
    return Object.assign(document.createElement("span"), { className, textContent });
  });
  byId("source").replaceChildren(...pieces);
}

onSubmit(form, () => enqueue(startGame));

form.addEventListener("change", (/** @type {Event} */ event) => {
  if (event.target instanceof HTMLSelectElement) form.requestSubmit();
});

board.addEventListener("click", (/** @type {Event} */ event) =>
  move(event.target.closest("[data-move]")),
);

addEventListener("keydown", (event) => {
  const isShortcut = /^[ab]$/i.test(event.key) && !(event.ctrlKey || event.metaKey || event.altKey);
  if (!isShortcut || event.target.matches("input") || byId("step-view").hidden) return;
  event.preventDefault(); // or the list of strategies, if it has the focus, would jump to "atomic"
  move(byId(`step-${event.key.toUpperCase()}`));
});

byId("show-source").addEventListener("click", () => {
  byId("source").hidden = !byId("source").hidden;
  byId("show-source").ariaExpanded = String(!byId("source").hidden);
});

addEventListener("pagehide", () => endGame().catch(() => {}));
addEventListener("pageshow", () => byId("step-view").hidden || openGame());
