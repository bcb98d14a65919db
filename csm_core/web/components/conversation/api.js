// Sends requests to the studio's routes. Their types are checked against the routes' schema.
import { Refusal } from "../common/actions.js";
import { randomId, saveFile } from "../common/dom.js";
import { interceptRequests, ROOT } from "../common/internals.js";
import { pageId } from "../common/storage.js";

const TOKEN_BYTES = 16;
// How many files `withReadableUrl` keeps in memory. One may still play while the next is fetched.
const MAX_COPIES = 4;

export const UNREACHABLE = "The studio can't be reached. Check that it is still running.";

/** Throws the refusal for a studio that doesn't answer. @returns {never} */
export function throwUnreachable() {
  throw new Refusal(UNREACHABLE, 0);
}

// Safari keeps no cookies in a Hugging Face Space's iframe, so there the page stores the token that
// identifies the visitor. It is "" wherever cookies work.
let visitorToken = localStorage.getItem("token") ?? "";

interceptRequests(() => ({ "x-studio-page": pageId, "x-studio-token": visitorToken }), UNREACHABLE);

/**
 * Puts the parameters into a route's path where it names them, and the others into the query.
 * @param {string} template such as "/studio/jobs/{job}"
 * @param {object} parameters
 */
function buildUrl(template, parameters) {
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
 * @param {{ body?: unknown, signal?: AbortSignal }} options A File is sent as it is, and any other
 *   body as JSON.
 */
export async function send(route, parameters, { body, signal }) {
  const [method, template] = route.split(" ");
  const isFile = body instanceof File;
  const response = await fetch(buildUrl(template, parameters), {
    method,
    headers: { "content-type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    signal,
  }).catch(throwUnreachable);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  if (!answer?.error) throwUnreachable(); // A proxy has answered in the studio's place.
  throw new Refusal(answer.error.message, response.status, answer.error.choices);
}

/** Reads a response's JSON, or throws a Refusal. @param {Response} response */
export const readJson = (response) => response.json().catch(throwUnreachable);

/**
 * Sends a request and returns its answer. Both have the types that the route's schema gives them.
 * @template {Route} R
 * @param {R} route
 * @param {Arguments<R>} args
 * @returns {Promise<AnswerOf<R>>}
 */
export async function call(route, ...args) {
  const [parameters, body] = args;
  const response = await send(route, parameters ?? {}, { body });
  return readJson(response);
}

/** Returns what the page needs to begin. A browser that keeps no cookie gets a token instead. */
export async function fetchStartInfo() {
  const startInfo = await call("POST /studio/start").catch((error) => {
    if (error.status !== 403 || visitorToken) throw error;
    visitorToken = randomId(TOKEN_BYTES);
    return call("POST /studio/start");
  });
  if (visitorToken) localStorage.setItem("token", visitorToken);
  return startInfo;
}

/**
 * Opens Talk's socket. A socket can't have headers, so the token goes as a subprotocol.
 * @param {string} conversation
 * @param {number} sampleRate of the microphone
 */
export function openSocket(conversation, sampleRate) {
  const root = ROOT.replace(/^http/, "ws");
  const query = new URLSearchParams({ rate: String(sampleRate), page: pageId });
  const protocols = visitorToken ? ["csm-talk", visitorToken] : ["csm-talk"];
  return new WebSocket(`${root}/studio/conversations/${conversation}/talk?${query}`, protocols);
}

/** Returns the URL of a file that is stored in this person's workspace. @param {string} name */
export const fileUrl = (name) => `${ROOT}/studio/files/${name}`;

/**
 * Returns the URL of a voice's sample. A voice that comes with the studio has no stored file.
 * @param {Schemas["LibraryVoice"]} voice
 */
export function voiceUrl({ name, audio }) {
  return audio ? fileUrl(audio) : `${ROOT}/studio/voices/shipped/${encodeURIComponent(name)}`;
}

/** @type {string[]} The object URLs of the files that are copied to memory, newest first. */
const copyUrls = [];

/**
 * Gives `use` a URL at which a player or a link can read a file of this person's.
 *
 * Players and links can't send the token's header. So where the browser keeps no cookie, they get a
 * copy in memory. The token isn't put in the URL, since anyone who saw that could open the file.
 * @param {string} url
 * @param {(readableUrl: string) => unknown} use
 */
export async function withReadableUrl(url, use) {
  if (!visitorToken) return use(url);
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) return use(url); // Let the player or link fail in its usual way.
  const copyUrl = URL.createObjectURL(await response.blob());
  copyUrls.unshift(copyUrl);
  for (const oldUrl of copyUrls.splice(MAX_COPIES)) URL.revokeObjectURL(oldUrl);
  return use(copyUrl);
}

/** Downloads a file of this person's under this name. @param {string} url @param {string} name */
export function download(url, name) {
  return withReadableUrl(url, (readableUrl) => saveFile(readableUrl, name));
}
