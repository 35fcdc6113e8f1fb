// The Failures view: asks for a scenario's run, and shows its latest result, whoever asked.

import { call } from "./api.js";
import { attempt, byId, counted, enable, notify, onSubmit, place, setText } from "./dom.js";
import { fill, remember, settingsOf } from "./link.js";

/** Absent where the page is attached to servers that are not its own. */
const form = byId("failures-form");

/** The server's queue, and how each scenario's latest run ended. */
let runs = { queue: [], is_running: false, errors: {}, results: {} };
/** @type {Map<string, {id: string, at: string, html: string}>} */
const results = new Map();
const shown = { result: undefined, error: undefined };
/** The scenario that this visitor is waiting for. */
let awaited;

const chosen = () => form.scenario.value;

/** @param {URLSearchParams} [settings] */
export function open(settings) {
  if (!form) return;
  if (settings) notify("failures-error", fill(form, settings));
  update(runs);
  form.querySelector(":checked").parentElement.scrollIntoView({ block: "nearest" });
}

/** @param {{failures: typeof runs}} [status] */
export function beat(status) {
  if (form) update(status?.failures ?? { ...runs, queue: [], results: {} });
}

/** @param {typeof runs} next */
async function update(next) {
  runs = next;
  const name = chosen();
  const id = runs.results[name]?.id;
  if (id && id !== results.get(name)?.id && !byId("failures-view").hidden) {
    // If this fails, the next beat tries again.
    const result = await call("GET", `/failures/${name}`).catch(() => {});
    if (result) results.set(name, result);
  }
  draw(chosen());
}

/** @param {string} name */
function draw(name) {
  const [result, error] = [results.get(name), runs.errors[name]];
  for (const intro of document.querySelectorAll("[data-scenario]")) {
    intro.hidden = intro.dataset.scenario !== name || Boolean(result);
  }
  if (result?.id !== shown.result) {
    place(byId("comparison"), result?.html ?? "");
    const isOutOfSight = byId("comparison").getBoundingClientRect().top > innerHeight / 3;
    if (name === awaited && isOutOfSight) byId("comparison").scrollIntoView();
    if (name === awaited) awaited = undefined;
  }
  if (error !== shown.error) notify("failures-error", error && `The latest run failed: ${error}`);
  Object.assign(shown, { result: result?.id, error });
  enable(byId("run"), !runs.queue.includes(name));
  setText(byId("run"), result ? "Run again" : "Run");
  setText(byId("run-state"), stateOf(name));
}

/** @param {string} name */
function stateOf(name) {
  const [ahead, result] = [runs.queue.indexOf(name), results.get(name)];
  if (ahead > 0) return `${name} is queued behind ${counted(ahead, "other run")}.`;
  if (ahead === 0) return runs.is_running ? `${name} is running…` : `${name} is next.`;
  return result ? `${name} was played at ${new Date(result.at).toLocaleTimeString()}.` : name;
}

if (form) {
  onSubmit(form, () =>
    attempt("failures-error", async () => {
      awaited = chosen();
      await update(await call("POST", `/failures/${awaited}`));
    }),
  );
  form.addEventListener("change", () => {
    remember("failures", settingsOf(form));
    shown.error = undefined;
    notify("failures-error");
    update(runs);
  });
}
