// What a person has typed and the server doesn't have yet. It outlasts a reload and a closed tab.
import { randomId } from "./dom.js";

const [OWN, ID, LEFT] = ["csm kept", "csm page", "csm left by "];

/** This tab's id. It is stored only between pages, so a duplicated tab gets one of its own. */
export const pageId = sessionStorage.getItem(ID) ?? randomId(6);
sessionStorage.removeItem(ID);

/** @type {Map<string, any>} */
const values = new Map(JSON.parse(sessionStorage.getItem(OWN) ?? "[]"));
for (const name of Object.keys(localStorage).filter((one) => one.startsWith(LEFT))) {
  /** @type {[string, unknown][]} */
  const left = JSON.parse(localStorage.getItem(name) ?? "[]");
  // Where this tab has a draft of the same field, the other waits for the next page.
  if (name !== LEFT + pageId && left.some(([key]) => values.has(key))) continue;
  for (const [key, value] of left) values.set(key, value);
  localStorage.removeItem(name);
}

/** @param {Storage} storage @param {string} name */
function write(storage, name) {
  try {
    storage.setItem(name, JSON.stringify([...values]));
    return true;
  } catch {
    return false; // it is full
  }
}

let isStored = write(sessionStorage, OWN);

export const tabStorage = {
  /** @param {string} key */
  get: (key) => values.get(key),
  /** @param {string} key @param {unknown} value null to forget it */
  set(key, value) {
    if (value) values.set(key, value);
    else if (!values.delete(key)) return;
    isStored = write(sessionStorage, OWN);
  },
  /** @param {string} prefix */
  valuesWithPrefix: (prefix) =>
    [...values].filter(([key]) => key.startsWith(prefix)).map(([, value]) => value),
};

addEventListener("beforeunload", (event) => {
  if (!isStored) event.preventDefault();
});
addEventListener("pagehide", () => {
  sessionStorage.setItem(ID, pageId);
  if (values.size) write(localStorage, LEFT + pageId);
});
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) location.reload();
});
