// Makes buttons, runs their actions, and shows the refusals and questions that result.
// Each message appears in the nearest [data-place] element around its cause.
import { make } from "./dom.js";

const STATUS_MILLISECONDS = 12_000; // for which a message with the role "status" stays
/** No answer, a login that has ended, and a proxy's two ways to say that the server is gone. */
const OUTAGE_STATUSES = [0, 401, 502, 504];

/** An error whose message is meant for the person. Any other error is a bug. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status the HTTP status, or 0 if the server didn't answer
   * @param {Record<string, string>} choices for a question: button labels, and what each answers
   */
  constructor(message, status = 400, choices = {}) {
    super(message);
    this.status = status;
    this.choices = choices;
  }

  /** Tells whether the same request may succeed once the studio is back. */
  get isOutage() {
    return OUTAGE_STATUSES.includes(this.status);
  }
}

/** @typedef {Record<string, () => unknown>} Offers Maps button labels to their actions. */

/**
 * Makes an offer of each of a refusal's choices.
 * @param {Refusal} refusal
 * @param {(answer: string) => unknown} onAnswer
 */
export function offersForChoices({ choices }, onAnswer) {
  /** @type {Offers} */
  const offers = {};
  for (const [label, answer] of Object.entries(choices)) offers[label] = () => onAnswer(answer);
  return offers;
}

/** Returns the element in which messages about this one appear. @param {Element} cause */
const placeOf = (cause) => cause.closest("[data-place]") ?? cause;

/**
 * Shows a message near its cause, and returns the message's element.
 * An "alert" is scrolled into view, a "status" goes away by itself, and a "note" does neither.
 * @param {Element} cause
 * @param {string} text
 * @param {{ offers?: Offers, role?: "alert" | "status" | "note" }} options
 */
export function showMessage(cause, text, { offers = {}, role = "alert" } = {}) {
  const place = placeOf(cause);
  const message = make("div", { className: "message", role }, make("span", {}, text));
  const close = () => message.remove();
  for (const [label, action] of Object.entries(offers)) {
    const accept = () => {
      close();
      attempt(place, action);
    };
    message.append(make("button", { className: "link", type: "button", onclick: accept }, label));
  }
  message.append(button({ label: "Dismiss", icon: "close", className: "icon" }, close));
  place.append(message);
  // The message may have been added off the screen.
  if (role === "alert") message.scrollIntoView({ block: "nearest" });
  if (role === "status") setTimeout(close, STATUS_MILLISECONDS);
  return message;
}

/**
 * Runs an action, and shows its refusal if there is one. Afterwards the earlier messages in the
 * same place are removed, except those of the class "stays".
 * @param {Element} cause
 * @param {() => unknown} action
 */
export async function attempt(cause, action) {
  const place = placeOf(cause);
  const root = place.closest(".csm");
  const earlierMessages = [...place.querySelectorAll(":scope > .message:not(.stays)")];
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const text = error.isOutage ? `That wasn't done. ${error.message}` : error.message;
    // The place may have been removed meanwhile, as the row of a deleted turn is.
    const fallback = root?.querySelector("[data-place=page]") ?? place;
    showMessage(place.isConnected ? place : fallback, text);
  } finally {
    for (const message of earlierMessages) message.remove();
  }
}

/**
 * Runs an action. If the studio asks a question back, shows it, and runs the action again with the
 * answer that the person chooses.
 * @param {Element} cause
 * @param {(answer?: any) => unknown} action
 */
export async function withFollowUpQuestion(cause, action) {
  const place = placeOf(cause);
  try {
    await action();
  } catch (error) {
    const isQuestion = error instanceof Refusal && Object.keys(error.choices).length > 0;
    if (!isQuestion) throw error;
    showMessage(place, error.message, { offers: offersForChoices(error, action) });
  }
}

/**
 * Makes a click on an element attempt an action. A double click acts once, unless the element has
 * the class "steps". That marks buttons such as Undo, which people press repeatedly.
 * @param {HTMLElement} element
 * @param {() => unknown} action
 */
export function onPress(element, action) {
  element.onclick = ({ detail: clickCount }) => {
    if (clickCount < 2 || element.classList.contains("steps")) attempt(element, action);
  };
}

/**
 * Makes a button, with an icon from icons.css if one is named. With the class "icon" or "round" it
 * shows only the icon, and its label is for screen readers and the tooltip.
 * @param {{ label: string, icon?: string, className?: string }} look
 * @param {() => unknown} action
 */
export function button({ label, icon, className = "" }, action) {
  const showsOnlyIcon = /icon|round/.test(className);
  const labelling = showsOnlyIcon ? { ariaLabel: label, title: label } : { textContent: label };
  const element = make("button", { className, type: "button", ...labelling });
  if (icon) element.dataset.icon = icon;
  onPress(element, action);
  return element;
}

/** Makes a button that looks like a link. @param {string} label @param {() => unknown} action */
export const linkButton = (label, action) => button({ label, className: "link" }, action);
