// Requests to the server, with the login.

// Several dashboards may be mounted on one origin.
const LOGIN = `hermes.login:${location.pathname}`;

export class Refusal extends Error {
  /**
   * @param {string} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export const isRefusal = (error, code) => error instanceof Refusal && error.code === code;

export const isLoggedIn = () => localStorage.getItem(LOGIN) !== null;

/** @param {string} password */
export async function logIn(password) {
  localStorage.setItem(LOGIN, (await send("POST", "dashboard/login", { password })).token);
}

export async function logOut() {
  await request("POST", "dashboard/logout");
  localStorage.removeItem(LOGIN);
  sessionStorage.clear();
}

/**
 * A template tag that escapes each value in a path or a query.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export const url = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {AbortSignal} [signal]
 */
async function request(method, path, body, signal) {
  const headers = { authorization: `Bearer ${localStorage.getItem(LOGIN)}`, "content-type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new Refusal("unreachable", "the server cannot be reached");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (error?.code === "login_required") {
    localStorage.removeItem(LOGIN);
    dispatchEvent(new Event("hermes:refresh"));
  }
  throw new Refusal(error?.code ?? "", error?.message ?? `the server answered with status ${response.status}`);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
export const send = async (method, path, body) => (await request(method, path, body)).json();

/** @param {string} path */
export const get = (path) => send("GET", path);

/**
 * The data of each server-sent event. `EventSource` cannot send the login.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any>}
 */
export async function* events(path, signal) {
  const response = await request("GET", path, undefined, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; (read = await reader?.read()) && !read.done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}
