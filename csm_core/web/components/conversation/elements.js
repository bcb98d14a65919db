// Finds the elements of conversation.html, and draws what several of them have in common.
import { make } from "../common/dom.js";
import { speakerById, state } from "./state.js";

const HUES = [185, 45, 290, 5, 140, 245, 90, 330]; // in degrees, by a speaker's place in the cast
const HUE_SHIFT = 17; // degrees, added each time that a large cast has used all hues

/** @type {Map<string, HTMLElement>} */
const cache = new Map();

/**
 * Returns the element of conversation.html whose id is "csm-" and this name.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} name
 * @param {new () => T} [_type] the element's class, only for the type checker
 */
export function byId(name, _type) {
  const element = cache.get(name) ?? state.gradio.element.querySelector(`#csm-${name}`);
  if (!(element instanceof HTMLElement)) throw new Error(`The markup has no ${name}.`);
  cache.set(name, element);
  return /** @type {T} */ (element);
}

/** Tells whether the conversation is on the screen, and not behind another tab of the page. */
export const isConversationVisible = () => byId("root").offsetWidth > 0;

/** Returns how far the list of turns can still be scrolled down. */
export function pixelsToEnd() {
  const { scrollHeight, scrollTop, clientHeight } = byId("scroll");
  return scrollHeight - scrollTop - clientHeight;
}

/** Scrolls the list of turns to its end. */
export function scrollToEnd() {
  const scroller = byId("scroll");
  scroller.scrollTop = scroller.scrollHeight;
}

/**
 * Returns the SVG path of one bar, which is centred in a picture 20 units high.
 * @param {string} digit the bar's peak, from 0 to 9
 * @param {number} index
 */
function barPath(digit, index) {
  const peak = Number(digit);
  const top = 9.4 - peak;
  const height = 2 * peak + 1.2;
  return `M${index + 0.5} ${top}v${height}`;
}

/**
 * Makes the picture of a take's sound. It is a mask, so CSS can colour the part up to --to.
 * @param {string} outline a digit for each bar
 */
export function waveform(outline) {
  const bars = [...outline].map(barPath);
  const path = `<path d="${bars.join("")}" stroke="black" stroke-width=".55"/>`;
  const picture = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${outline.length} 20"
    preserveAspectRatio="none">${path}</svg>`;
  const element = make("div", "wave");
  element.style.maskImage = `url("data:image/svg+xml,${encodeURIComponent(picture)}")`;
  return element;
}

/**
 * Gives an element a speaker's colour, as the CSS variable --hue, and returns the element.
 * @template {HTMLElement} T
 * @param {T} element
 * @param {string | null} speakerId
 */
export function colourBySpeaker(element, speakerId) {
  const position = speakerById(speakerId)?.position ?? 0;
  const hue = HUES[position % HUES.length] + HUE_SHIFT * Math.floor(position / HUES.length);
  element.style.setProperty("--hue", String(hue));
  return element;
}
