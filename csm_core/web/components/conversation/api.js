// Requests to the studio's routes, checked against their schema.
import { Refusal } from "../common/actions.js";
import { randomId, saveFile } from "../common/dom.js";
import { interceptRequests, ROOT } from "../common/internals.js";
import { pageId } from "../common/storage.js";

export const UNREACHABLE = "The studio can't be reached. Check that it is still running.";
export const unreachable = () => new Refusal(UNREACHABLE, 0);

// In a Space's frame Safari keeps no cookie. There the page keeps the visitor's token itself.
const visitor = { token: localStorage.getItem("token") ?? "" };

interceptRequests(
  () => ({ "x-studio-page": pageId, "x-studio-token": visitor.token }),
  UNREACHABLE,
);

/**
 * Puts the parameters into a route's path where it names them, and the others into the query.
 * @param {string} template @param {object} parameters
 */
function addressOf(template, parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== null && value !== undefined) query.set(name, value);
  }
  const path = template.replace(/{(\w+)}/g, (_, name) => {
    const value = query.get(name) ?? "";
    query.delete(name);
    return encodeURIComponent(value);
  });
  return `${ROOT}${path}?${query}`;
}

/**
 * Sends a request and returns its response, or throws a Refusal.
 * @param {Route} route
 * @param {object} parameters
 * @param {unknown} [body] a File is sent as it is, and anything else as JSON
 * @param {AbortSignal} [signal]
 */
export async function send(route, parameters, body, signal) {
  const [method, template] = route.split(" ");
  const isFile = body instanceof File;
  const response = await fetch(addressOf(template, parameters), {
    method,
    headers: { "content-type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(unreachable()));
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  if (!answer?.error) throw unreachable(); // A proxy has answered in the studio's place.
  throw new Refusal(answer.error.message, response.status, answer.error.choices);
}

/** Reads a response's JSON, or throws a Refusal. @param {Response} response */
export const readJson = (response) => response.json().catch(() => Promise.reject(unreachable()));

/**
 * Sends a request and returns its answer. Both have the types that the route's schema gives them.
 * @template {Route} R
 * @param {R} route @param {Arguments<R>} given
 * @returns {Promise<AnswerOf<R>>}
 */
export const call = async (route, ...given) =>
  readJson(await send(route, given[0] ?? {}, given[1]));

/** Returns what the page needs to begin. A browser that keeps no cookie gets a token instead. */
export async function fetchStartInfo() {
  const facts = await call("POST /studio/start").catch((error) => {
    if (error.status !== 403 || visitor.token) throw error;
    visitor.token = randomId(16);
    return call("POST /studio/start");
  });
  if (visitor.token) localStorage.setItem("token", visitor.token);
  return facts;
}

/**
 * Opens Talk's socket. A socket can't have headers, so the token goes as a subprotocol.
 * @param {string} conversation @param {number} rate
 */
export function openSocket(conversation, rate) {
  const query = new URLSearchParams({ rate: String(rate), page: pageId });
  const address = `${ROOT.replace(/^http/, "ws")}/studio/conversations/${conversation}/talk?${query}`;
  return new WebSocket(address, ["csm-talk", visitor.token].filter(Boolean));
}

/** @param {string} name */
export const fileUrl = (name) => `${ROOT}/studio/files/${name}`;

const KEPT_COPIES = 4; // of files, since a sound may still be playing when the next is fetched
/** @type {string[]} */
const copies = [];

/**
 * Gives `use` an address at which a player or a link can read a file of this person's.
 *
 * Players and links send no token. So where the browser keeps no cookie, they get a copy in memory:
 * an address that opened the file by itself would do so for anyone who is shown it.
 * @param {string} address @param {(readable: string) => unknown} use
 */
export async function withReadableUrl(address, use) {
  if (!visitor.token) return use(address);
  const response = await fetch(address).catch(() => null);
  if (!response?.ok) return use(address); // which then fails as it does for everyone
  const copy = URL.createObjectURL(await response.blob());
  copies.unshift(copy);
  for (const old of copies.splice(KEPT_COPIES)) URL.revokeObjectURL(old);
  return use(copy);
}

/** @param {string} address @param {string} name */
export const download = (address, name) =>
  withReadableUrl(address, (readable) => saveFile(readable, name));

/** @param {Schemas["LibraryVoice"]} voice */
export const voiceUrl = ({ name, audio }) =>
  audio ? fileUrl(audio) : `${ROOT}/studio/voices/shipped/${encodeURIComponent(name)}`;
