// Requests to the studio's routes. A refusal becomes an Error with the server's message.

export class Refusal extends Error {}

// In a Space's frame Safari keeps no cookie. There the page keeps the visitor's token itself.
export const visitor = { token: localStorage.getItem("token") ?? "", workspace: null };

async function post(path, body, type) {
  let response;
  try {
    response = await fetch(`studio/${path}`, {
      method: "POST",
      body,
      headers: { "content-type": type, "x-studio-token": visitor.token },
    });
  } catch {
    throw new Refusal("The studio can't be reached. Check that it is still running.");
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? `The server answered ${response.status}.`;
  throw Object.assign(new Refusal(message), { status: response.status });
}

export async function call(name, fields = {}) {
  return (await post(`api/${name}`, JSON.stringify(fields), "application/json")).json();
}

export async function start() {
  const facts = await call("start").catch((error) => {
    if (error.status !== 403 || visitor.token) throw error;
    const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
    visitor.token = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
    return call("start");
  });
  if (visitor.token) {
    localStorage.setItem("token", visitor.token);
    visitor.workspace = facts.workspace;
  }
  return facts;
}

export const limits = {}; // the server's, by their names there

export async function upload(name, file, fields = {}) {
  const most = name === "project" ? limits.PROJECT_BYTES : limits.UPLOAD_BYTES;
  if (file.size > most)
    throw new Refusal(`${file.name} is larger than ${most / 1e6} MB. Send a smaller one.`);
  const query = new URLSearchParams({ name: file.name, ...fields });
  return (await post(`upload/${name}?${query}`, file, "application/octet-stream")).json();
}

// Resolves to a notice of what the file lacks, if anything.
export async function download(fields) {
  const response = await post("export", JSON.stringify(fields), "application/json");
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
