// Replays a finished race from its readings: all lanes side by side on one clock, in slow motion.

import { byId, setText } from "./dom.js";
import { fillSeats, finishTime, soldAt } from "./seats.js";

const REPLAY_SECONDS = 8;
/** A race that is shorter than this was too quick to watch. */
const BLINK_SECONDS = 3;

const scrubber = byId("scrubber");

/** @type {{tickets: number, lanes: {sold: number, readings: import("./seats.js").Reading[]}[]}} */
let race;
let frame = 0;

/** @param {typeof race | undefined} finished With none, there is nothing to replay. */
export function offerReplay(finished) {
  pause();
  race = finished;
  byId("replay").hidden = !race;
  if (race) seek(1);
}

export function replayIfTooQuick() {
  const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
  if (race && !isCalm && duration() > 0 && duration() < BLINK_SECONDS) play();
}

/** Seconds until the slowest strategy had sold its last ticket. */
const duration = () => Math.max(...race.lanes.map((lane) => finishTime(lane.readings)));

/** @param {number} share How far into the race to show, from 0 to 1. */
function seek(share) {
  const [total, isEnd] = [duration(), share >= 1];
  const seconds = total * Math.min(share, 1);
  race.lanes.forEach(({ readings, sold }, index) => {
    const lane = byId("lanes").children[index].firstElementChild;
    fillSeats(lane, isEnd ? sold : soldAt(readings, seconds), race.tickets);
    lane.classList.toggle("undecided", !isEnd && seconds < finishTime(readings));
  });
  const time = total < 2 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
  const slowdown = total > 0 ? Math.round(REPLAY_SECONDS / total) : 1;
  setText(byId("clock"), `At ${time}${slowdown > 1 ? `, replayed ${slowdown}× slower` : ""}`);
  scrubber.value = share;
}

function play() {
  const from = scrubber.valueAsNumber < 1 ? scrubber.valueAsNumber : 0;
  const [started, length] = [performance.now(), Math.max(REPLAY_SECONDS, duration()) * 1000];
  const draw = () => {
    const share = from + (performance.now() - started) / length;
    seek(share);
    if (share < 1) frame = requestAnimationFrame(draw);
    else pause();
  };
  setText(byId("play"), "Pause");
  draw();
}

function pause() {
  cancelAnimationFrame(frame);
  frame = 0;
  setText(byId("play"), "Replay");
}

byId("play").addEventListener("click", () => (frame ? pause() : play()));

scrubber.addEventListener("input", () => {
  pause();
  seek(scrubber.valueAsNumber);
});
