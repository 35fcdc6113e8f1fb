// Calls to the routes under web/api.

const TOKEN_KEY = "boxoffice-admin-token";

export const isStudent = document.body.dataset.role === "student";

export class CallFailed extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {{detail: string, code?: string}} problem
   */
  constructor(status, problem) {
    super(problem.detail.replace(/^(?!boxoffice)./, (first) => first.toUpperCase()));
    this.status = status;
    this.problem = problem;
  }
}

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim());

const token = () =>
  isStudent ? new URLSearchParams(location.search).get("key") : sessionStorage.getItem(TOKEN_KEY);

let clockError = 0;

/** The server's time, to within a second or two, however wrong this device's clock is. */
export const serverNow = () => Date.now() - clockError;

/**
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, headers?: object, seconds?: number, signal?: AbortSignal,
 *   keepalive?: boolean}} [options]
 * @returns {Promise<any>} The answer's JSON, or its text.
 */
export async function call(method, path, options = {}) {
  const { body, seconds = 20, keepalive } = options;
  const headers = { "Content-Type": "application/json", ...options.headers };
  if (token()) headers.Authorization ??= `Bearer ${token()}`;
  const signal = AbortSignal.any(
    [AbortSignal.timeout(seconds * 1000), options.signal ?? []].flat(),
  );
  const request = { method, headers, body: JSON.stringify(body), signal, keepalive };
  let response;
  let answer;
  try {
    response = await fetch(`web/api${path}`, request);
    const isJson = response.headers.get("Content-Type")?.includes("json");
    answer = await (isJson ? response.json() : response.text());
  } catch {
    throw new CallFailed(0, { detail: "No answer came from boxoffice." });
  }
  const error = Date.now() - Date.parse(response.headers.get("Date"));
  clockError = Math.abs(error) > 2000 ? error : 0;
  if (response.ok) return answer;
  // An error that is no problem+json comes from a proxy that cannot reach boxoffice.
  if (answer.detail) throw new CallFailed(response.status, answer);
  throw new CallFailed(0, { detail: `No answer came from boxoffice (${response.status}).` });
}
