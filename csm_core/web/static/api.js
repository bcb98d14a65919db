// Requests to the studio's routes. A refusal becomes an Error with the server's message.

export class Refusal extends Error {}

// In a Space's frame Safari keeps no cookie. There the page keeps the visitor's token itself.
export const visitor = { token: localStorage.getItem("token") ?? "", workspace: null };

export const UNREACHABLE = "The studio can't be reached. Check that it is still running.";

export async function send(method, path, { type = "application/json", ...options } = {}) {
  const headers = { "content-type": type, "x-studio-token": visitor.token };
  const response = await fetch(`studio/${path}`, { method, headers, ...options }).catch(
    unreachable,
  );
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Refusal(message), { status: response.status });
}

function unreachable() {
  throw new Refusal(UNREACHABLE);
}

export async function request(method, path, body) {
  return (await send(method, path, { body: JSON.stringify(body) })).json().catch(unreachable);
}

export function randomId(bytes) {
  const numbers = [...crypto.getRandomValues(new Uint8Array(bytes))];
  return numbers.map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

export async function start() {
  const facts = await request("POST", "start").catch((error) => {
    if (error.status !== 403 || visitor.token) throw error;
    visitor.token = randomId(16);
    return request("POST", "start");
  });
  if (visitor.token) {
    localStorage.setItem("token", visitor.token);
    visitor.workspace = facts.workspace;
  }
  return facts;
}

export const limits = {}; // the server's, by their names there

export async function upload(path, file) {
  const most = path === "uploads/project" ? limits.PROJECT_BYTES : limits.UPLOAD_BYTES;
  if (file.size > most)
    throw new Refusal(`${file.name} is larger than ${most / 1e6} MB. Send a smaller one.`);
  const address = `${path}${path.includes("?") ? "&" : "?"}name=${encodeURIComponent(file.name)}`;
  return (await send("POST", address, { body: file, type: "application/octet-stream" })).json();
}

// Resolves to a notice of what the file lacks, if anything.
export async function download(path, fields) {
  const response = await send("POST", path, { body: JSON.stringify(fields) });
  const name = decodeURIComponent(response.headers.get("content-disposition").split("''")[1]);
  const address = URL.createObjectURL(await response.blob());
  save(address, name);
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
  return decodeURIComponent(response.headers.get("x-notice") ?? "");
}

export function save(href, name) {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

export const fileAddress = (name) =>
  `studio/files/${name}${visitor.workspace ? `?workspace=${visitor.workspace}` : ""}`;
