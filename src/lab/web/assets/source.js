// The strategy's source, beside the Step view's board.

import { byId, element } from "./dom.js";

/** Comments, strings and keywords, each in the group of its class. */
const RUST =
  /(?<comment>\/\/.*)|(?<string>"(?:[^"\\]|\\[\s\S])*")|(?<keyword>\b(?:async|await|const|else|fn|if|let|loop|match|mut|pub|return|static|use)\b)|'"'|\w+|[^\w/"']+|./g;

/** @param {{name: string, text: string}[]} sources The strategy's own, then those behind it. */
export function offerSources(sources) {
  const tabs = sources.map(({ name, text }) => {
    const tab = element("button", { type: "button" }, name);
    tab.addEventListener("click", () => {
      for (const other of tabs) other.ariaPressed = String(other === tab);
      show(text);
    });
    return tab;
  });
  byId("source-tabs").replaceChildren(...tabs);
  byId("source-tabs").hidden = tabs.length < 2;
  tabs[0].click();
}

/** @param {string} source */
function show(source) {
  const pieces = [...source.matchAll(RUST)].map(({ 0: text, groups }) => {
    const className = Object.keys(groups).find((name) => groups[name]);
    return className ? element("span", { className }, text) : text;
  });
  byId("source").replaceChildren(...pieces);
  byId("source").scrollTo(0, 0);
}

byId("show-source").addEventListener("click", () => {
  byId("sources").hidden = !byId("sources").hidden;
  byId("show-source").ariaExpanded = String(!byId("sources").hidden);
});
