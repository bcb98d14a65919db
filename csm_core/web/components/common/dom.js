// Makes elements. Children that are strings become text, never markup.

/** @typedef {Node | string | false | null | undefined | 0} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties or just its classes
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const drawnFrom = new WeakMap();

/**
 * Draws a container's children anew if the facts have changed, and keeps the focus in its place.
 * @param {HTMLElement} container @param {unknown} facts @param {() => Child[]} draw
 */
export function redraw(container, facts, draw) {
  const now = JSON.stringify(facts);
  if (drawnFrom.get(container) === now) return;
  drawnFrom.set(container, now);
  const controls = () => [
    ...container.querySelectorAll("button"),
    ...container.querySelectorAll("input"),
  ];
  const hasFocus = container.contains(document.activeElement);
  const focused = hasFocus ? controls().findIndex((one) => one === document.activeElement) : -1;
  container.replaceChildren(...present(draw()));
  if (focused >= 0) (controls()[focused] ?? controls().at(-1))?.focus({ preventScroll: true });
}

/** Loads style sheets that stand beside a module. @param {string} beside @param {string[]} names */
export function loadStyles(beside, ...names) {
  const loads = names.map((name) => {
    const href = new URL(name, beside).href;
    if ([...document.querySelectorAll("link")].some((link) => link.href === href)) return null;
    return new Promise((onload) =>
      document.head.append(make("link", { rel: "stylesheet", href, onload })),
    );
  });
  return Promise.all(loads);
}

/** @param {string} href @param {string} name */
export const saveFile = (href, name) => make("a", { href, download: name }).click();

/** @returns {Promise<File[]>} none, if the person cancels */
export function chooseFiles() {
  return new Promise((resolve) => {
    const input = make("input", { type: "file", multiple: true });
    input.onchange = input.oncancel = () => resolve([...(input.files ?? [])]);
    input.click();
  });
}

/** @param {() => unknown} work @param {number} milliseconds */
export function debounced(work, milliseconds) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(work, milliseconds);
  };
}

/** @param {number} bytes */
export function randomId(bytes) {
  const numbers = [...crypto.getRandomValues(new Uint8Array(bytes))];
  return numbers.map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
