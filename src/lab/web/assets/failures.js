// The Failures view: runs a scenario, and shows its two timelines.

import { call } from "./api.js";
import { attempt, byId, onSubmit, place, setText } from "./dom.js";

/** Absent where the page is attached to servers that are not its own. */
const form = byId("failures-form");

/** @type {Map<string, string>} What each scenario showed when it was last run. */
const results = new Map();

function showChosen() {
  const name = new FormData(form).get("scenario");
  for (const intro of document.querySelectorAll("[data-scenario]")) {
    intro.hidden = intro.dataset.scenario !== name || results.has(name);
  }
  place(byId("comparison"), results.get(name) ?? "");
}

/** @param {FormData} fields */
async function run(fields) {
  const [name, button] = [String(fields.get("scenario")), byId("run")];
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  setText(button, "Running…");
  results.delete(name);
  showChosen();
  await attempt("failures-error", async () => {
    results.set(name, (await call("POST", `/failures/${name}`, { seconds: 180 })).html);
  });
  button.ariaDisabled = "false";
  setText(button, "Run");
  showChosen();
}

if (form) {
  onSubmit(form, run);
  form.addEventListener("change", showChosen);
  showChosen();
}
