// Calls to the routes under /web/api.

const TOKEN_KEY = "boxoffice-admin-token";

export class CallFailed extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail.charAt(0).toUpperCase() + detail.slice(1));
    this.status = status;
  }
}

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token.trim());

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;

/**
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, seconds?: number, keepalive?: boolean}} [options]
 * @returns {Promise<any>} The answer's JSON, or its text.
 */
export async function call(method, path, { body, seconds = 20, keepalive } = {}) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const signal = AbortSignal.timeout(seconds * 1000);
  const request = { method, headers, body: JSON.stringify(body), signal, keepalive };
  let response;
  let answer;
  try {
    response = await fetch(`/web/api${path}`, request);
    const isJson = response.headers.get("Content-Type")?.includes("json");
    answer = await (isJson ? response.json() : response.text());
  } catch {
    throw new CallFailed(0, "No answer came from boxoffice.");
  }
  if (response.ok) return answer;
  // An error that is no problem+json comes from a proxy that cannot reach boxoffice.
  if (!answer.detail)
    throw new CallFailed(0, `No answer came from boxoffice (${response.status}).`);
  throw new CallFailed(response.status, answer.detail);
}
