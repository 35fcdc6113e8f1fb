// The frame of the page: its views, the token, and the state of the connection.

import { call, isStudent, setToken } from "./api.js";
import { attempt, byId, counted, notify, onSubmit, setText } from "./dom.js";
import * as failures from "./failures.js";
import { currentView, newSettings } from "./link.js";
import * as race from "./race.js";
import * as shop from "./shop.js";
import * as step from "./step.js";

/**
 * A view is opened when it comes into sight, with its link's settings if they are new. It gets a
 * beat each second: with the server's status, or with none while there is no connection.
 * @type {Record<string, {open(settings?: URLSearchParams): void, beat(status?: any): void}>}
 */
const VIEWS = { race, step, failures, shop };
const HEARTBEAT_MS = 1000;
const LOST =
  "Connection lost. What you see may be out of date. Is boxoffice up still running? " +
  "This page keeps trying.";
const WRONG_LINK = "This student link is not the current one. Ask for it again.";

/** Absent where no token is needed. */
const signIn = byId("sign-in");

let isAdmitted = false;
let wrongTokens = 0;
/** Which run of `up` answered last, while the connection lasts. */
let boot;
let beatNow = () => {};

function showView() {
  const current = currentView();
  for (const link of document.querySelectorAll("nav a")) {
    byId(`${link.dataset.view}-view`).hidden = !isAdmitted || link.dataset.view !== current;
    link.ariaCurrent = link.dataset.view === current ? "page" : null;
  }
  if (isAdmitted) VIEWS[current].open(newSettings());
}

/** @param {boolean} admitted */
function admit(admitted) {
  if (signIn && signIn.hidden !== admitted) {
    signIn.hidden = admitted;
    if (!admitted) byId("token").focus();
  }
  if (admitted !== isAdmitted) {
    isAdmitted = admitted;
    showView();
  }
}

/**
 * @param {"well" | "unwell" | "locked"} state
 * @param {string} text
 * @param {string} [warning]
 */
function showHealth(state, text, warning) {
  byId("health").className = state;
  setText(byId("health"), text);
  notify("connection", warning);
}

/** @param {{instances: number, ready: number, silent: number}} status */
function showInstances({ instances, ready, silent }) {
  const [all, unready] = [counted(instances, "instance"), instances - ready - silent];
  const warnings = [
    silent > 0 && `No answer from ${silent} of ${all}.`,
    unready > 0 && `Postgres cannot be used from ${unready} of ${all}.`,
  ];
  if (ready === instances) showHealth("well", all);
  else showHealth("unwell", `${ready} of ${all}`, warnings.filter(Boolean).join(" "));
}

/** @param {import("./api.js").CallFailed} error */
function showRefusal({ status, message }) {
  if (status !== 401 && status !== 403) return showHealth("unwell", "no connection", LOST);
  if (signIn) showHealth("locked", "token needed");
  else showHealth("unwell", "refused", isStudent ? WRONG_LINK : `${message}. Reload to try again.`);
  admit(false);
}

async function beat() {
  const ask = () => call("GET", "/status", { seconds: 6 });
  // A request that was under way when the tab went to sleep fails, and that means nothing.
  const status = await ask().catch(ask).catch(showRefusal);
  if (status) {
    if (status.boot !== boot) for (const view in VIEWS) notify(`${view}-error`);
    showInstances(status);
    admit(true);
  }
  boot = status?.boot;
  for (const view of Object.values(VIEWS)) view.beat(status);
}

if (signIn) {
  onSubmit(signIn, async () => {
    const headers = { Authorization: `Bearer ${byId("token").value.trim()}` };
    try {
      await call("GET", "/status", { headers });
      setToken(byId("token").value);
      notify("sign-in-error");
      beatNow();
    } catch ({ status, message }) {
      if (status === 0) return notify("sign-in-error", message);
      wrongTokens += 1;
      const again = wrongTokens > 1 ? ` either (try ${wrongTokens})` : "";
      notify("sign-in-error", `That is not the admin token${again}.`);
    }
    signIn.reset();
  });
}

byId("invite")?.addEventListener("click", () => {
  byId("invitation").showModal();
  attempt("invitation-error", async () => {
    const { link, svg } = await call("GET", "/class");
    byId("invitation-code").src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
    Object.assign(byId("invitation-link"), { href: link, textContent: link });
  });
});

// A view ends above its dock, however tall that is.
const docks = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    target.parentElement.style.paddingBottom = `${target.offsetHeight}px`;
  }
});
for (const dock of document.querySelectorAll(".dock")) docks.observe(dock);

addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", () => beatNow());
showView();

for (;;) {
  await beat();
  await new Promise((resolve) => {
    beatNow = resolve;
    setTimeout(resolve, HEARTBEAT_MS);
  });
}
