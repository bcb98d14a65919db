// Buttons, and their refusals. Each appears in the nearest [data-place] around its cause.
import { make } from "./dom.js";

const NEWS_MILLISECONDS = 12_000; // for which a message that is no alert stays

export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if the server didn't answer
   * @param {Record<string, string>} choices an answer for each label
   */
  constructor(message, status = 400, choices = {}) {
    super(message);
    this.status = status;
    this.choices = choices;
  }

  /** Whether the same request may succeed once the studio is back. */
  get isOutage() {
    return [0, 401, 502, 504].includes(this.status);
  }
}

/** @typedef {Record<string, () => unknown>} Offers an action for each label */

/** @param {Element} cause @param {string} message @param {Offers} offers */
export function showMessage(cause, message, offers = {}, role = "alert") {
  const place = cause.closest("[data-place]") ?? cause;
  const note = make("div", { className: "message", role }, make("span", {}, message));
  const close = () => note.remove();
  for (const [label, act] of Object.entries(offers)) {
    const take = () => {
      close();
      attempt(place, act);
    };
    note.append(make("button", { className: "link", type: "button", onclick: take }, label));
  }
  note.append(button({ label: "Dismiss", icon: "close", className: "icon" }, close));
  place.append(note);
  // Below the last turn in sight, a refusal or a question would go unseen.
  if (role === "alert") note.scrollIntoView({ block: "nearest" });
  if (role === "status") setTimeout(close, NEWS_MILLISECONDS);
  return note;
}

/** Does the work, and shows what is refused. @param {Element} cause @param {() => unknown} work */
export async function attempt(cause, work) {
  const place = cause.closest("[data-place]") ?? cause;
  const root = place.closest(".csm");
  const old = [...place.querySelectorAll(":scope > .message:not(.stays)")];
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const fallback = root?.querySelector("[data-place=page]");
    showMessage(
      place.isConnected || !fallback ? place : fallback,
      `${error.isOutage ? "That wasn't done. " : ""}${error.message}`,
    );
  } finally {
    for (const message of old) message.remove();
  }
}

/**
 * Does the work. If the studio asks a question back, shows it, and does the work again with the
 * answer that the person chooses.
 * @param {Element} cause @param {(answer?: any) => unknown} work
 */
export async function withFollowUpQuestion(cause, work) {
  const place = cause.closest("[data-place]") ?? cause;
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal && Object.keys(error.choices).length)) throw error;
    const offers = Object.entries(error.choices).map(([label, answer]) => [
      label,
      () => work(answer),
    ]);
    showMessage(place, error.message, Object.fromEntries(offers));
  }
}

/**
 * A double click acts once, unless the button is a small one for stepping.
 * @param {HTMLElement} element
 * @param {() => unknown} work
 */
export function onPress(element, work) {
  element.onclick = ({ detail }) => {
    if (detail < 2 || element.classList.contains("steps")) attempt(element, work);
  };
}

/**
 * Its icon is drawn by icons.css. With `icon` or `round`, its label is spoken but not shown.
 * @param {{ label: string, icon?: string, className?: string }} look @param {() => unknown} work
 */
export function button({ label, icon, className = "" }, work) {
  const naming = /icon|round/.test(className)
    ? { ariaLabel: label, title: label }
    : { textContent: label };
  const element = make("button", { className, type: "button", ...naming });
  if (icon) element.dataset.icon = icon;
  onPress(element, work);
  return element;
}

/** @param {string} label @param {() => unknown} work */
export const linkButton = (label, work) => button({ label, className: "link" }, work);
