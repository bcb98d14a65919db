// Opens a menu beside a button. If an item's action is refused, the message appears by the button.
import { attempt, button } from "../common/actions.js";
import { make } from "../common/dom.js";
import { byId } from "./elements.js";

const MARGIN_PIXELS = 8; // between the menu and the window's edges
const GAP_PIXELS = 4; // between the menu and its button

/**
 * @typedef {object} MenuItem
 * @property {string} label
 * @property {() => unknown} action
 * @property {HTMLElement} [sideButton] A second button in the item's row.
 *
 * @typedef {(MenuItem | false | null | undefined | "")[]} MenuItems Falsy items are left out.
 */

/**
 * @param {string} label
 * @param {() => unknown} action
 * @param {HTMLElement} [sideButton]
 * @returns {MenuItem}
 */
export const menuItem = (label, action, sideButton) => ({ label, action, sideButton });

/** @param {HTMLElement} anchor @param {MenuItem} item */
function itemRow(anchor, { label, action, sideButton }) {
  const choose = () => {
    byId("popup").hidePopover();
    anchor.focus();
    attempt(anchor, action);
  };
  const mainButton = button({ label, className: "quiet steps" }, choose);
  return make("div", { role: "none" }, mainButton, sideButton);
}

/**
 * Puts the menu below its button, with their right edges in line, but inside the window.
 * @param {HTMLElement} popup
 * @param {HTMLElement} anchor
 */
function placeMenu(popup, anchor) {
  const { right, bottom } = anchor.getBoundingClientRect();
  popup.style.left = `${Math.max(MARGIN_PIXELS, right - popup.offsetWidth)}px`;
  const maxTop = innerHeight - popup.offsetHeight - MARGIN_PIXELS;
  const top = Math.min(bottom + GAP_PIXELS, maxTop);
  popup.style.top = `${Math.max(MARGIN_PIXELS, top)}px`;
}

/**
 * Lets the arrow keys move the focus through the buttons, wrapping around at both ends.
 * @param {KeyboardEvent} event
 * @param {HTMLElement[]} buttons
 */
function moveFocus(event, buttons) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const focusedIndex = buttons.findIndex((element) => element === document.activeElement);
  buttons.at((focusedIndex + step) % buttons.length)?.focus();
}

/**
 * @param {HTMLElement} anchor the button that opens the menu
 * @param {MenuItems} items
 */
export function openMenu(anchor, items) {
  const popup = byId("popup");
  const shownItems = /** @type {MenuItem[]} */ (items.filter(Boolean));
  popup.replaceChildren(...shownItems.map((item) => itemRow(anchor, item)));
  const buttons = [...popup.querySelectorAll("button")];
  for (const element of buttons) element.role = "menuitem";
  popup.showPopover();
  placeMenu(popup, anchor);
  popup.onkeydown = (event) => moveFocus(event, buttons);
  buttons[0]?.focus();
}
