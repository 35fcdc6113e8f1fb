// The frame of the page: its views, the theme, the token, and the state of the connection.

import { call, hasToken, setToken } from "./api.js";
import { byId, notify, onSubmit, setText, sleep } from "./dom.js";
import "./failures.js";
import { followRace } from "./race.js";
import { keepGameAlive, openGame } from "./step.js";

const VIEWS = ["race", "step", "failures"];
const HEARTBEAT_MS = 2000;
const LOST =
  "Connection lost. What you see may be out of date. Is boxoffice up still running? " +
  "This page keeps trying.";

let isAdmitted = false;

function showView() {
  const current = VIEWS.find((view) => location.hash === `#${view}`) ?? VIEWS[0];
  for (const view of VIEWS) {
    byId(`${view}-view`).hidden = !isAdmitted || view !== current;
    document.querySelector(`nav [href="#${view}"]`).ariaCurrent = view === current ? "page" : null;
  }
  if (isAdmitted && current === "step") openGame();
}

/** @param {boolean} admitted */
function admit(admitted) {
  const wasAsking = !byId("sign-in").hidden;
  byId("sign-in").hidden = admitted;
  if (!admitted && !wasAsking) byId("token").focus();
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

async function checkConnection() {
  try {
    const { instances, ready, race } = await call("GET", "/status", { seconds: 6 });
    const count = `${instances} instance${instances === 1 ? "" : "s"}`;
    const warning = `Connection lost to ${instances - ready} of ${count}, or from there to Postgres.`;
    if (ready === instances) showHealth("well", count);
    else showHealth("unwell", `${ready} of ${count}`, warning);
    byId("instances").max = instances;
    admit(true);
    if (race) followRace(race);
  } catch (error) {
    if (error.status === 401 || error.status === 403) {
      showHealth("locked", "token needed");
      notify("sign-in-error", hasToken() ? "That is not the admin token." : null);
      admit(false);
    } else {
      showHealth("unwell", "no connection", LOST);
    }
  }
}

onSubmit(byId("sign-in"), () => {
  setToken(byId("token").value);
  byId("token").value = "";
  checkConnection();
});

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
});

addEventListener("hashchange", showView);
showView();

for (;;) {
  await Promise.all([checkConnection(), keepGameAlive()]);
  await sleep(HEARTBEAT_MS);
}
