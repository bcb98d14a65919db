// The functions that the sidebar's and the tabs' events run in the browser.
import { endLogin, update } from "./components/common/internals.js";
import { download as downloadFile } from "./components/conversation/api.js";

const PHONE_PIXELS = 768; // Up to this window width, the sidebar covers the page.

/** Keeps a double click on a button of the class "once" from making two of anything. */
export function ignoreDoubleClicks() {
  /** @param {MouseEvent} event */
  function stopSecondClick(event) {
    const isOnButton = event.target instanceof Element && event.target.closest("button.once");
    if (isOnButton && event.detail > 1) event.stopPropagation();
  }
  addEventListener("click", stopSecondClick, { capture: true });
}

/** Closes the sidebar on a phone, and opens it on a wider screen. */
export const fitSidebar = () => update({ open: innerWidth > PHONE_PIXELS });

/** Downloads the value of a `gr.File`. @param {{ url: string, orig_name: string } | null} file */
export function download(file) {
  if (file) downloadFile(file.url, file.orig_name);
}

/** Shows a component while a list has items. @param {unknown[]} items */
export const showIfAny = (items) => update({ visible: items.length > 0 });

/** Returns a list's last item, and the list without it. @param {unknown[]} items */
export const takeLast = (items) => [items.at(-1), items.slice(0, -1)];

/**
 * Returns a list that holds the script if its speakers are corrected, and else an empty one.
 * @param {string} script
 * @param {string[]} choices
 */
export const keepIfCorrected = (script, choices) => [choices?.length ? [script] : []];

/**
 * Returns the list of a script's corrections with a dropdown's choice added, if that is a new one.
 * @param {string} unchanged how the value begins that the dropdown had at first
 * @param {string[]} choices
 * @param {string} choice
 */
export function addChoice(unchanged, choices, choice) {
  return [choice.startsWith(unchanged) ? undefined : [...choices, choice]];
}

export async function logOut() {
  await endLogin();
  location.reload();
}

/** @typedef {{ words: string }} Transcript Whisper's words for a part of a new voice's clip. */

/**
 * Empties a new voice's words when another part of its clip is chosen, unless they were typed.
 * @param {Transcript | null} lastTranscript
 * @param {string} words
 */
export function clearTranscript(lastTranscript, words) {
  return words === lastTranscript?.words ? "" : words;
}

/**
 * Returns a new voice's words and its last transcript. Typed words always win over Whisper's.
 * @param {Transcript | null} newTranscript
 * @param {Transcript | null} lastTranscript
 * @param {string} words
 */
export function fillTranscript(newTranscript, lastTranscript, words) {
  const isTyped = words && words !== lastTranscript?.words;
  return [isTyped ? words : (newTranscript?.words ?? ""), newTranscript];
}
