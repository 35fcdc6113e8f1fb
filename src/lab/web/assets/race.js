// The Race view: start a race, follow it live, and replay its readings side by side.

import { call } from "./api.js";
import { attempt, byId, notify, onSubmit, place, setText, sleep } from "./dom.js";
import { fillSeats, finishTime, soldAt } from "./seats.js";

/**
 * @typedef {{status: string, sold: number, html: string, readings: import("./seats.js").Reading[]}} Lane
 * @typedef {{id: string, summary: string, tickets: number, running: boolean, lanes: Lane[],
 *   error: ?string, charts: ?string}} Race
 */

const POLL_MS = 80;
const REPLAY_SECONDS = 8;
/** A race that is shorter than this was too quick to watch, and is replayed unasked. */
const BLINK_SECONDS = 3;

const lanes = byId("lanes");
const scrubber = byId("scrubber");

/** @type {Race | undefined} */
let race;
let isFollowing = false;
let replayFrame = 0;

/**
 * Shows the server's latest race, whoever started it, until it is over.
 * @param {string} id
 */
export async function followRace(id) {
  if (isFollowing || (race?.id === id && !race.running)) return;
  isFollowing = true;
  await attempt("race-error", async () => {
    show(await call("GET", "/race"));
    const wasLive = race.running;
    while (race.running) {
      await sleep(POLL_MS);
      show(await call("GET", "/race"));
    }
    const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    if (wasLive && !isCalm && !race.error && duration() < BLINK_SECONDS) play();
  });
  isFollowing = false;
  showButtons(false);
}

/** @param {Race} next */
function show(next) {
  const previous = race?.id === next.id ? race : undefined;
  race = next;
  pause();
  if (!previous) lanes.replaceChildren(...race.lanes.map(() => document.createElement("div")));
  race.lanes.forEach(({ status, html, sold }, index) => {
    const slot = lanes.children[index];
    if (previous?.lanes[index].status !== status) place(slot, html);
    fillSeats(slot.firstElementChild, sold, race.tickets);
  });
  lanes.dataset.state = race.running ? "running" : "over";
  setText(byId("race-summary"), race.summary);
  notify("race-error", race.error && `The race broke off: ${race.error}`);
  showButtons(race.running);
  byId("race-intro").hidden = true;
  byId("race-result").hidden = false;
  byId("replay").hidden = byId("figures").hidden = !race.charts;
  if (race.charts) {
    place(byId("charts"), race.charts);
    seek(1);
  }
}

/** @param {boolean} isRunning */
function showButtons(isRunning) {
  const [shown, hidden] = (isRunning ? ["stop", "start"] : ["start", "stop"]).map(byId);
  shown.hidden = false;
  if (document.activeElement === hidden) shown.focus();
  hidden.hidden = true;
}

/** Seconds until the slowest strategy had sold its last ticket. */
const duration = () => Math.max(0.001, ...race.lanes.map((lane) => finishTime(lane.readings)));

/** @param {number} share How far into the race to show, from 0 to 1. */
function seek(share) {
  const [total, isEnd] = [duration(), share >= 1];
  const seconds = total * Math.min(share, 1);
  race.lanes.forEach(({ readings, sold }, index) => {
    const lane = lanes.children[index].firstElementChild;
    fillSeats(lane, isEnd ? sold : soldAt(readings, seconds), race.tickets);
    lane.classList.toggle("undecided", !isEnd && seconds < finishTime(readings));
  });
  const time = total < 2 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
  const slowdown = Math.round(REPLAY_SECONDS / total);
  setText(byId("clock"), `At ${time}${slowdown > 1 ? `, replayed ${slowdown}× slower` : ""}`);
  scrubber.value = share;
}

function play() {
  const from = scrubber.valueAsNumber < 1 ? scrubber.valueAsNumber : 0;
  const [started, length] = [performance.now(), Math.max(REPLAY_SECONDS, duration()) * 1000];
  const frame = () => {
    const share = from + (performance.now() - started) / length;
    seek(share);
    if (share < 1) replayFrame = requestAnimationFrame(frame);
    else pause();
  };
  setText(byId("play"), "Pause");
  frame();
}

function pause() {
  cancelAnimationFrame(replayFrame);
  replayFrame = 0;
  setText(byId("play"), "Replay");
}

onSubmit(byId("race-form"), (fields) =>
  attempt("race-error", async () => {
    const body = {
      strategies: fields.getAll("strategies"),
      tickets: Number(fields.get("tickets")),
      buyers: Number(fields.get("buyers")),
      instances: Number(fields.get("instances")),
      together: Boolean(fields.get("together")),
    };
    if (body.strategies.length === 0) throw new Error("Choose at least one strategy.");
    show(await call("POST", "/race", { body }));
    lanes.firstElementChild.scrollIntoView({ block: "nearest" });
    followRace(race.id);
  }),
);

// With a seat for everyone there would be nothing to race for.
byId("race-form").tickets.addEventListener("change", () => {
  const { tickets, buyers } = byId("race-form");
  if (buyers.valueAsNumber > tickets.valueAsNumber || !tickets.validity.valid) return;
  buyers.value = 2 * tickets.valueAsNumber;
});

byId("stop").addEventListener("click", () => attempt("race-error", () => call("DELETE", "/race")));

byId("play").addEventListener("click", () => (replayFrame ? pause() : play()));

scrubber.addEventListener("input", () => {
  pause();
  seek(scrubber.valueAsNumber);
});

byId("save").addEventListener("click", () =>
  attempt("race-error", async () => {
    const report = new Blob([await call("GET", "/race/report")], { type: "text/html" });
    const href = URL.createObjectURL(report);
    Object.assign(document.createElement("a"), { href, download: "boxoffice-race.html" }).click();
    URL.revokeObjectURL(href);
  }),
);
