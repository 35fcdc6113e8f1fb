// A view's settings live in the address, as in #step?strategy=mutex. So they survive a reload, and
// can be sent to others.

const VIEWS = [...document.querySelectorAll("nav a")].map((link) => link.dataset.view);

/** @type {Map<string, string>} The settings that each view shows now. */
const shown = new Map();

export const currentView = () =>
  VIEWS.find((view) => location.hash.split("?")[0] === `#${view}`) ?? VIEWS[0];

/**
 * @param {string} view
 * @param {URLSearchParams | string} settings
 */
export function remember(view, settings) {
  const query = String(settings);
  shown.set(view, query);
  sessionStorage.setItem(`boxoffice-${view}`, query);
  if (view === currentView()) history.replaceState(null, "", `#${view}${query && "?"}${query}`);
}

/**
 * The settings that the current view is asked to show, unless it shows them already.
 * @returns {URLSearchParams | undefined}
 */
export function newSettings() {
  const view = currentView();
  const query = location.hash.split("?")[1] ?? sessionStorage.getItem(`boxoffice-${view}`) ?? "";
  const isNew = query !== shown.get(view);
  remember(view, query);
  return isNew ? new URLSearchParams(query) : undefined;
}

/** @param {HTMLFormElement} form */
export const settingsOf = (form) =>
  new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));

/**
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} settings
 * @returns {string | undefined} A sentence, if the form does not offer all that they ask for.
 */
export function fill(form, settings) {
  form.reset();
  const fields = [...form.elements].filter((field) => settings.has(field.name));
  for (const field of fields) {
    const values = settings.getAll(field.name);
    if (field.type === "checkbox") field.checked = values.includes(field.value);
    else if (field.type === "radio") field.checked ||= values.includes(field.value);
    else if (!field.options) field.value = values[0];
    else for (const option of field.options) option.selected ||= option.value === values[0];
  }
  const taken = new FormData(form);
  const missed = [...settings].find(
    ([name, value]) => form.elements[name] && !taken.getAll(name).includes(value),
  );
  return missed && `The link asks for ${missed.join("=")}, which is not on offer here.`;
}
