// The Race view: start a race, and follow the latest one, whoever started it.

import { call, isStudent } from "./api.js";
import { attempt, byId, element, enable, notify, onSubmit, place, setText, sleep } from "./dom.js";
import { fill, remember, settingsOf } from "./link.js";
import { offerReplay, replayIfTooQuick } from "./replay.js";
import { fillSeats } from "./seats.js";

/**
 * @typedef {{status: string, sold: number, html: string, readings: import("./seats.js").Reading[]}} Lane
 * @typedef {{id: string, summary: string, tickets: number, running: boolean, lanes: Lane[],
 *   error: ?string, charts: ?string}} Race
 */

/** A class that asked as often as the teacher would slow the race that it watches. */
const POLL_MS = isStudent ? 500 : 80;

/** Absent on a student's page. */
const form = byId("race-form");
const lanes = byId("lanes");

/** @type {Race | undefined} */
let race;
let isFollowing = false;
let isFirstBeat = true;

/** @param {URLSearchParams} [settings] */
export function open(settings) {
  if (form && settings) notify("race-error", fill(form, settings));
}

/** @param {{race: ?string, instances: number}} [status] */
export function beat(status) {
  if (!status) return;
  if (form) byId("instances").max = status.instances;
  // Ids sort by time.
  const isNew = status.race && !(status.race <= race?.id);
  if (race?.running) follow(race.id, true);
  else if (isNew) follow(status.race, !isFirstBeat);
  isFirstBeat = false;
}

/**
 * @param {string} id
 * @param {boolean} isNews It began or ended while this page was open.
 */
async function follow(id, isNews) {
  if (isFollowing) return;
  isFollowing = true;
  try {
    show(await call("GET", `/race?id=${id}`));
    const isWatched = isNews || race.running;
    while (race.running) {
      await sleep(POLL_MS);
      show(await call("GET", `/race?id=${race.id}`, { seconds: 6 }));
    }
    if (isWatched) replayIfTooQuick();
  } catch (error) {
    if (race?.running) loseSight(error.status === 404);
  }
  isFollowing = false;
}

/** @param {boolean} isForGood The server is back, and has no record of the race. */
function loseSight(isForGood) {
  race.lanes.forEach((lane, index) => {
    if (!["selling", "waiting", "no news"].includes(lane.status)) return;
    lane.status = isForGood ? "no result" : "no news";
    setText(lanes.children[index].querySelector(".status"), lane.status);
  });
  if (isForGood) {
    show({ ...race, running: false });
    notify("race-error", "boxoffice no longer knows this race, so its end is unknown.");
  } else if (form) {
    enable(byId("start"), true);
  }
}

/** @param {Race} next */
function show(next) {
  if (next.id < race?.id) return;
  const previous = race?.id === next.id ? race : undefined;
  race = next;
  if (!previous) {
    lanes.replaceChildren(...race.lanes.map(() => element("div")));
    notify("race-error");
  }
  race.lanes.forEach(({ status, html, sold }, index) => {
    const slot = lanes.children[index];
    if (previous?.lanes[index].status !== status) place(slot, html);
    fillSeats(slot.firstElementChild, sold, race.tickets);
  });
  lanes.dataset.state = race.running ? "running" : "over";
  setText(byId("race-summary"), race.summary);
  if (race.error) notify("race-error", `The race broke off: ${race.error}`);
  if (form) {
    enable(byId("start"), !race.running);
    enable(byId("stop"), race.running);
  }
  byId("race-intro").hidden = true;
  byId("race-result").hidden = false;
  byId("figures").hidden = !race.charts;
  if (race.charts) place(byId("charts"), race.charts);
  offerReplay(race.charts ? race : undefined);
}

/** @param {FormData} fields */
async function start(fields) {
  const body = {
    strategies: fields.getAll("strategies"),
    tickets: Number(fields.get("tickets")),
    buyers: Number(fields.get("buyers")),
    instances: Number(fields.get("instances")),
    together: fields.get("run") === "together",
  };
  if (body.strategies.length === 0) throw new Error("Choose at least one strategy.");
  enable(byId("start"), false);
  show(await call("POST", "/race", { body }).finally(() => enable(byId("start"), true)));
  if (lanes.getBoundingClientRect().top > innerHeight / 2) byId("race-result").scrollIntoView();
  follow(race.id, true);
}

async function save() {
  const report = new Blob([await call("GET", `/race/report?id=${race.id}`)], { type: "text/html" });
  const href = URL.createObjectURL(report);
  element("a", { href, download: "boxoffice-race.html" }).click();
  URL.revokeObjectURL(href);
}

byId("save").addEventListener("click", () => attempt("race-error", save));

if (form) {
  onSubmit(form, (fields) => attempt("race-error", () => start(fields)));

  form.addEventListener("change", (/** @type {Event} */ event) => {
    // With a seat for everyone there would be nothing to race for.
    const { tickets, buyers } = form;
    const isTooRoomy = tickets.validity.valid && buyers.valueAsNumber <= tickets.valueAsNumber;
    if (event.target === tickets && isTooRoomy) buyers.value = 2 * tickets.valueAsNumber;
    remember("race", settingsOf(form));
  });

  byId("stop").addEventListener("click", () =>
    attempt("race-error", () => call("DELETE", `/race?id=${race.id}`)),
  );
}
