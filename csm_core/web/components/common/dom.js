// Small helpers for the DOM and the browser. A string always becomes text, and never markup.

/**
 * @typedef {Node | string | false | null | undefined | 0} Child
 * A falsy child is left out, so an optional one can be written as `condition && child`.
 */

/**
 * Makes an element with these properties and children.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]> | string} properties or just its classes
 * @param {Child[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  element.append(...withoutFalsy(children));
  return element;
}

/** @param {Child[]} children */
const withoutFalsy = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/** Sets a node's text, unless it has that text already. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/**
 * Labels a button that shows only an icon, for screen readers and as its tooltip.
 * @param {HTMLElement} element
 * @param {string} label
 */
export function setLabel(element, label) {
  element.ariaLabel = label;
  element.title = label;
}

/** @type {WeakMap<HTMLElement, string>} The JSON of each container's last dependencies. */
const lastDependencies = new WeakMap();

/** @param {HTMLElement} container @returns {HTMLElement[]} */
function controlsIn(container) {
  return [...container.querySelectorAll("button"), ...container.querySelectorAll("input")];
}

/** Returns the index of the control that has the focus, or -1. @param {HTMLElement} container */
function focusedIndexIn(container) {
  if (!container.contains(document.activeElement)) return -1;
  return controlsIn(container).findIndex((control) => control === document.activeElement);
}

/**
 * Replaces a container's children, but only if the dependencies differ from those of the last call.
 * The focus goes to the control that takes the place of the one that had it.
 * @param {HTMLElement} container
 * @param {unknown} dependencies all that the children are made from; they are compared as JSON
 * @param {() => Child[]} makeChildren
 */
export function redraw(container, dependencies, makeChildren) {
  const json = JSON.stringify(dependencies);
  if (lastDependencies.get(container) === json) return;
  lastDependencies.set(container, json);

  const focusedIndex = focusedIndexIn(container);
  container.replaceChildren(...withoutFalsy(makeChildren()));
  if (focusedIndex < 0) return;
  const controls = controlsIn(container);
  const successor = controls[focusedIndex] ?? controls.at(-1);
  successor?.focus({ preventScroll: true });
}

/** Loads a style sheet, unless the page has it already. @param {string} href */
function loadStyle(href) {
  const links = [...document.querySelectorAll("link")];
  if (links.some((link) => link.href === href)) return Promise.resolve();
  return new Promise((resolve) => {
    document.head.append(make("link", { rel: "stylesheet", href, onload: resolve }));
  });
}

/**
 * Loads style sheets, and resolves when all have come.
 * @param {string} moduleUrl the URL to which the paths are relative
 * @param {string[]} paths
 */
export function loadStyles(moduleUrl, ...paths) {
  return Promise.all(paths.map((path) => loadStyle(new URL(path, moduleUrl).href)));
}

/** Has the browser download a URL under this name. @param {string} url @param {string} name */
export const saveFile = (url, name) => make("a", { href: url, download: name }).click();

/**
 * Opens the browser's file picker, and resolves to the chosen files: none, if the person cancels.
 * @returns {Promise<File[]>}
 */
export function chooseFiles() {
  return new Promise((resolve) => {
    const input = make("input", { type: "file", multiple: true });
    const finish = () => resolve([...(input.files ?? [])]);
    input.onchange = finish;
    input.oncancel = finish;
    input.click();
  });
}

/**
 * Returns a function that runs the action once it hasn't been called for this long.
 * @param {() => unknown} action
 * @param {number} milliseconds
 */
export function debounced(action, milliseconds) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Returns random hex digits, two for each byte. A record's id has 6 bytes. */
export function randomId(byteCount = 6) {
  const bytes = [...crypto.getRandomValues(new Uint8Array(byteCount))];
  return bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
