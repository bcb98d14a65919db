// Stores what a person has typed and the server doesn't have yet.
//
// The values are in sessionStorage, so each tab has its own, and they outlast a reload. When a page
// unloads, it also copies them to localStorage, where the next page that loads adopts them. So
// they outlast a closed tab too.
import { randomId } from "./dom.js";

const VALUES_KEY = "csm kept"; // in sessionStorage
const PAGE_ID_KEY = "csm page"; // in sessionStorage
const LEFT_BY_PREFIX = "csm left by "; // in localStorage, followed by a page's id

/**
 * This tab's id. It is in sessionStorage only from one page's unload to the next one's load, so a
 * duplicated tab, which copies sessionStorage, gets an id of its own.
 */
export const pageId = sessionStorage.getItem(PAGE_ID_KEY) ?? randomId();
sessionStorage.removeItem(PAGE_ID_KEY);

/** @param {Storage} storage @param {string} storageKey @returns {[string, any][]} */
const readEntries = (storage, storageKey) => JSON.parse(storage.getItem(storageKey) ?? "[]");

const values = new Map(readEntries(sessionStorage, VALUES_KEY));

/**
 * Writes all values under one key, and tells whether there was room for them.
 * @param {Storage} storage
 * @param {string} storageKey
 */
function writeValues(storage, storageKey) {
  try {
    storage.setItem(storageKey, JSON.stringify([...values]));
    return true;
  } catch {
    return false;
  }
}

/** Takes over the values that earlier pages have left in localStorage. */
function adoptLeftValues() {
  const storageKeys = Object.keys(localStorage).filter((key) => key.startsWith(LEFT_BY_PREFIX));
  for (const storageKey of storageKeys) {
    const entries = readEntries(localStorage, storageKey);
    const isFromAnotherTab = storageKey !== LEFT_BY_PREFIX + pageId;
    // If any key clashes with one of this tab's, leave all of that tab's values for a later page.
    if (isFromAnotherTab && entries.some(([key]) => values.has(key))) continue;
    for (const [key, value] of entries) values.set(key, value);
    localStorage.removeItem(storageKey);
  }
}

adoptLeftValues();
let areValuesStored = writeValues(sessionStorage, VALUES_KEY);

/** This tab's stored values. Each can be anything that JSON can hold. */
export const tabStorage = {
  /** @param {string} key */
  get(key) {
    return values.get(key);
  },

  /** Stores a value. A falsy value removes the key. @param {string} key @param {unknown} value */
  set(key, value) {
    if (!value && !values.has(key)) return;
    if (value) values.set(key, value);
    else values.delete(key);
    areValuesStored = writeValues(sessionStorage, VALUES_KEY);
  },

  /** Lists the values whose keys have this prefix, oldest key first. @param {string} prefix */
  valuesWithPrefix(prefix) {
    const entries = [...values].filter(([key]) => key.startsWith(prefix));
    return entries.map(([, value]) => value);
  },
};

addEventListener("beforeunload", (event) => {
  if (!areValuesStored) event.preventDefault(); // The browser then asks before they are lost.
});
addEventListener("pagehide", () => {
  sessionStorage.setItem(PAGE_ID_KEY, pageId);
  if (values.size) writeValues(localStorage, LEFT_BY_PREFIX + pageId);
});
// A page restored from the back/forward cache gave its values away at "pagehide". Reloading adopts
// them again.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) location.reload();
});
