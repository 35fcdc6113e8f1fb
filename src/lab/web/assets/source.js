// The strategy's source, beside the Step view's board.

import { byId, element } from "./dom.js";

/** Comments, strings and keywords, each in the group of its class. */
const RUST =
  /(?<comment>\/\/.*)|(?<string>"(?:[^"\\]|\\[\s\S])*")|(?<keyword>\b(?:async|await|const|else|fn|if|let|loop|match|mut|pub|return|static|use)\b)|'"'|\w+|[^\w/"']+|./g;

/** @type {{sale: string, lock?: string}} */
let sources;

/** @param {typeof sources} next */
export function offerSources(next) {
  sources = next;
  byId("source-tabs").hidden = !sources.lock;
  show("sale");
}

/** @param {"sale" | "lock"} which */
function show(which) {
  const pieces = [...sources[which].matchAll(RUST)].map(({ 0: text, groups }) => {
    const className = Object.keys(groups).find((name) => groups[name]);
    return className ? element("span", { className }, text) : text;
  });
  byId("source").replaceChildren(...pieces);
  byId("source").scrollTo(0, 0);
  for (const tab of ["sale", "lock"]) byId(`show-${tab}`).ariaPressed = String(tab === which);
}

for (const tab of ["sale", "lock"]) byId(`show-${tab}`).addEventListener("click", () => show(tab));

byId("show-source").addEventListener("click", () => {
  byId("sources").hidden = !byId("sources").hidden;
  byId("show-source").ariaExpanded = String(!byId("sources").hidden);
});
