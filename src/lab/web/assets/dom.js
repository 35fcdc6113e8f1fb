// Small helpers for the document.

/**
 * @param {string} id
 * @returns {any} The element, whose type the caller knows.
 */
export const byId = (id) => document.getElementById(id);

/**
 * The only way that markup gets into the page. It must come from the server's templates, which
 * escape all text. The keyboard's focus stays on the element with the same id.
 * @param {Element} target
 * @param {string} html
 */
export function place(target, html) {
  const focused = target.contains(document.activeElement) ? document.activeElement?.id : "";
  target.innerHTML = html;
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

/**
 * Shows the text in a notice, or with none hides it.
 * @param {string} id
 * @param {string | null} [text]
 */
export function notify(id, text) {
  const notice = byId(id);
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
