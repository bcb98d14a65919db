// Every use that the page's scripts make of an undocumented part of Gradio.
// web/internals.py holds the same for Python.
import { isSame } from "./values.js";

/** The address to which Gradio's page sends its requests. */
export const ROOT = gradio_config.root;

/**
 * Does what `gr.update` does, for an event that runs in the browser alone.
 * @param {object} properties
 */
export const update = (properties) => ({ __type__: "update", ...properties });

/**
 * Adds headers to every request to the studio, since Gradio's client takes none.
 *
 * If a Gradio event can't reach the server, it also fakes an error response, so that only that
 * event fails. Otherwise Gradio would stop all events, and reload the page when the server is back,
 * even during a recording.
 * @param {() => Record<string, string>} ownHeaders
 * @param {string} failure the message of such an event
 */
export function interceptRequests(ownHeaders, failure) {
  const plainFetch = fetch;
  const failed = () => Response.json({ error: failure, visible: false }, { status: 500 });
  window.fetch = async (input, options = {}) => {
    const isToStudio = typeof input === "string" && input.startsWith(`${ROOT}/`);
    if (!isToStudio) return plainFetch(input, options);
    const headers = new Headers(options.headers);
    for (const [name, value] of Object.entries(ownHeaders())) headers.set(name, value);
    headers.set("x-gradio-server", ROOT); // Behind a proxy, Gradio's file URLs begin with this.
    const answer = plainFetch(input, { ...options, headers });
    const isEvent = input.includes("/gradio_api/run/");
    if (!isEvent) return answer;
    const response = await answer.catch(failed);
    return [200, 500].includes(response.status) ? response : failed();
  };
}

/** Ends the login of this browser, and of no other. */
export const endLogin = () => fetch("logout?all_session=false", { redirect: "manual" });

/**
 * Keeps Gradio from changing a slider's number box on blur. Gradio would move an empty box, or a
 * number out of range, to the nearest limit, and the page would save a number that nobody typed.
 * @param {string} container a selector for the elements in which this holds
 */
export function keepSliderBoxesAsTyped(container) {
  const box = `${container}:has([type=range]) [type=number]`;
  /** @param {FocusEvent} event */
  function hideFromGradio(event) {
    if (event.target instanceof Element && event.target.matches(box)) event.stopPropagation();
  }
  addEventListener("blur", hideFromGradio, { capture: true });
}

/**
 * Tracks a Gradio component's value through the inputs and outputs of one repeated event, so that
 * the script's own writes can be told from anybody else's edits.
 *
 * If a value is written while the component is hidden, Gradio applies it again one event-loop task
 * after the component appears, which can undo a newer write. So after each write the event is run
 * again in a later task, to read the value back.
 */
export class Widget {
  #repeatEvent;
  /** @type {unknown[]} The value before the last write, or nothing once it is read back. */
  #replaced = [];

  /** @param {unknown} initial @param {() => void} repeatEvent runs the event in a later task */
  constructor(initial, repeatEvent) {
    this.value = initial;
    this.#repeatEvent = repeatEvent;
  }

  /** Takes the event's input, and tells whether it is an edit. @param {unknown} value */
  read(value) {
    const isEdit = ![this.value, ...this.#replaced].some((known) => isSame(known, value));
    this.value = value;
    this.#replaced = [];
    return isEdit;
  }

  /**
   * Returns the event's output for this value, or undefined to change nothing.
   * @param {unknown} value
   */
  write(value) {
    if (isSame(value, this.value)) return undefined;
    this.#replaced = [this.value];
    this.value = value;
    this.#repeatEvent();
    return value;
  }
}
