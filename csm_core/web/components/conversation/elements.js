// The parts of conversation.html, and small things that several of them draw.
import { make } from "../common/dom.js";
import { speakerById, state } from "./state.js";

/** @type {Map<string, HTMLElement>} */
const found = new Map();

/** @template {HTMLElement} [T=HTMLElement] @param {string} name @param {new () => T} [_kind] */
export function byId(name, _kind) {
  const element = found.get(name) ?? state.gradio.element.querySelector(`#csm-${name}`);
  if (!(element instanceof HTMLElement)) throw new Error(`The markup has no ${name}.`);
  found.set(name, element);
  return /** @type {T} */ (element);
}

/** Whether the conversation is on the screen, and not behind another tab of the page. */
export const isConversationVisible = () => byId("root").offsetWidth > 0;

/**
 * `outline` has a digit for each bar. CSS shows the part up to --to in colour.
 * @param {string} outline
 */
export function waveform(outline) {
  const bars = [...outline]
    .map(Number)
    .map((peak, x) => `M${x + 0.5} ${9.4 - peak}v${2 * peak + 1.2}`);
  const picture = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${outline.length} 20"
    preserveAspectRatio="none"><path d="${bars.join("")}" stroke="black" stroke-width=".55"/></svg>`;
  const element = make("div", "wave");
  element.style.maskImage = `url("data:image/svg+xml,${encodeURIComponent(picture)}")`;
  return element;
}

const HUES = [185, 45, 290, 5, 140, 245, 90, 330];

/** @template {HTMLElement} T @param {T} element @param {string | null} speaker */
export function colourBySpeaker(element, speaker) {
  const position = speakerById(speaker)?.position ?? 0;
  const hue = HUES[position % HUES.length] + 17 * Math.floor(position / HUES.length);
  element.style.setProperty("--hue", String(hue));
  return element;
}

/** @param {number} seconds */
export const formatClock = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
/** @param {number} seconds */
export const formatDuration = (seconds) =>
  seconds < 60 ? `${seconds.toFixed(1)} s` : formatClock(seconds);
/** @param {number} number @param {string} noun */
export const formatCount = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
/** @param {string} text */
export const letters = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
