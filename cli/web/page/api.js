// Speaking to the daemon. The token is kept in this origin's storage, not in a cookie, which every
// other port of this host would be sent too.

/** @import { Answers, Scene } from "./types.js" */

const TOKEN = "assize.token";
const RETRY_MS = 1000;
const MOST_TRIES = 5;

export class Refusal extends Error {
  /** @param {string} message @param {number} status */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {string} token */
export const keepToken = (token) => localStorage.setItem(TOKEN, token);
export const hasToken = () => localStorage.getItem(TOKEN) !== null;

const authorization = () => ({ authorization: `Bearer ${localStorage.getItem(TOKEN)}` });

/** @param {string} path @param {object} args @param {Record<string, string>} [more] headers */
async function post(path, args, more) {
  const headers = { ...authorization(), "content-type": "application/json", ...more };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(args) });
  const reply = await response.json();
  // Another tab may have signed in meanwhile.
  const isStale = path !== "/sign-in" && headers.authorization === authorization().authorization;
  if (response.status === 401 && isStale) localStorage.removeItem(TOKEN);
  if (!reply.ok) throw new Refusal(reply.error.message, response.status);
  return reply.data;
}

/** Whether the daemon was out of reach, as opposed to saying no. @param {unknown} error */
export function isOutage(error) {
  return error instanceof Refusal
    ? error.status === 503
    : error instanceof TypeError || error instanceof SyntaxError;
}

/** @param {string} code */
export async function signIn(code) {
  keepToken((await post("/sign-in", { code })).token);
}

/**
 * An answer for showing: events are put into words, and control characters are spelt out.
 * @template {keyof Answers} Verb
 * @param {Verb} verb
 * @param {object} args
 * @param {Pick<Scene, "at">} [scene] for the answer as it was at that moment
 * @returns {Promise<Answers[Verb]>}
 */
export function read(verb, args, scene) {
  return post(`/page/${verb}`, { ...args, as_of: scene?.at ?? undefined });
}

/**
 * Sends a verb as the CLI does: again while the daemon restarts, and so that it counts once.
 * @param {string} verb
 * @param {object} args
 */
export async function send(verb, args) {
  const key = { "idempotency-key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
  for (let tries = 1; ; tries++) {
    try {
      return await post(`/api/v1/${verb}`, args, key);
    } catch (error) {
      if (!isOutage(error) || tries === MOST_TRIES) throw error;
      await pause(RETRY_MS);
    }
  }
}

/**
 * Calls `changed` when the log grows, and when the connection comes or goes. A hidden tab lets go
 * of its connection, since a browser allows a host only six.
 * @param {() => void} changed
 */
export async function follow(changed) {
  for (;;) {
    const leave = new AbortController();
    const { signal } = leave;
    document.addEventListener("visibilitychange", () => leave.abort(), { signal });
    try {
      if (!document.hidden && hasToken()) {
        const { body } = await fetch("/api/v1/events?tail=0", { headers: authorization(), signal });
        const stream = body?.getReader();
        while (stream && !(await stream.read()).done) changed();
        changed();
      }
    } catch {
      changed();
    }
    leave.abort();
    await pause(RETRY_MS);
  }
}
