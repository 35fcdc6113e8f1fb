// Small helpers for the document.

/**
 * @param {string} id
 * @returns {any} The element, whose type the caller knows.
 */
export const byId = (id) => document.getElementById(id);

/** The keys of the <details> that the user has opened. */
const unfolded = new Set();

/** @param {HTMLElement} details */
const foldKey = (details) =>
  `${details.closest("[id], article")?.className} ${details.dataset.key}`;

document.addEventListener(
  "toggle",
  ({ target }) => {
    if (target.isConnected) unfolded[target.open ? "add" : "delete"](foldKey(target));
  },
  { capture: true },
);

/**
 * The only way that markup gets into the page. It must come from the server's templates, which
 * escape all text. What was unfolded stays so.
 * @param {Element} target
 * @param {string} html
 */
export function place(target, html) {
  target.innerHTML = html;
  for (const details of target.querySelectorAll("details[data-key]")) {
    details.open = unfolded.has(foldKey(details));
  }
}

/**
 * @param {string} tag
 * @param {object} [properties]
 * @param {(Node | string)[]} children
 * @returns {any}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Unlike a disabled button, one that is marked so keeps the keyboard's focus.
 * @param {HTMLElement} button
 * @param {boolean} isEnabled
 */
export function enable(button, isEnabled) {
  button.ariaDisabled = String(!isEnabled);
}

// Such a button does nothing. Nor does the second half of a double click, which could land on
// whatever the first half brought up.
addEventListener(
  "click",
  (event) => {
    const isRepeat = event.detail > 1 && event.target.closest("[type=submit], [data-once]");
    if (!isRepeat && !event.target.closest("[aria-disabled=true]")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

/**
 * Shows the text in a notice, or with none hides it. A view that is not on offer has no notice.
 * @param {string} id
 * @param {string | null} [text]
 */
export function notify(id, text) {
  const notice = byId(id);
  if (!notice) return;
  notice.hidden = !text;
  setText(notice, text ?? "");
}

/**
 * Leaves unchanged text alone, so that a screen reader does not repeat it.
 * @param {Element} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Runs what the user asked for, and shows in the notice why it failed.
 * @param {string} noticeId
 * @param {() => Promise<unknown>} action
 */
export async function attempt(noticeId, action) {
  notify(noticeId);
  try {
    await action();
  } catch (error) {
    notify(noticeId, /** @type {Error} */ (error).message);
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {(fields: FormData) => unknown} action
 */
export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    action(new FormData(form));
  });
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * "1 seat", "3 seats".
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} view */
export const isInSight = (view) => !document.hidden && !byId(`${view}-view`).hidden;
