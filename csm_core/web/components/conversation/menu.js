// A menu beside the button that opened it. What its items are refused appears at that button.
import { attempt, button } from "../common/actions.js";
import { make } from "../common/dom.js";
import { byId } from "./elements.js";

/** @typedef {[label: string, act: () => unknown, beside?: HTMLElement]} Item */

/** @param {HTMLElement} anchor @param {(Item | false | null | undefined | "")[]} items */
export function openMenu(anchor, items) {
  const popup = byId("popup");
  const rows = /** @type {Item[]} */ (items.filter(Boolean)).map(([label, act, beside]) => {
    const choose = () => {
      popup.hidePopover();
      anchor.focus();
      attempt(anchor, act);
    };
    return make(
      "div",
      { role: "none" },
      button({ label, className: "quiet steps" }, choose),
      beside,
    );
  });
  popup.replaceChildren(...rows);
  const entries = [...popup.querySelectorAll("button")];
  for (const entry of entries) entry.role = "menuitem";
  popup.showPopover();
  const { right, bottom } = anchor.getBoundingClientRect();
  popup.style.left = `${Math.max(8, right - popup.offsetWidth)}px`;
  popup.style.top = `${Math.max(8, Math.min(bottom + 4, innerHeight - popup.offsetHeight - 8))}px`;
  popup.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const at = entries.findIndex((entry) => entry === document.activeElement);
    entries.at((at + step) % entries.length)?.focus();
  };
  entries[0]?.focus();
}
