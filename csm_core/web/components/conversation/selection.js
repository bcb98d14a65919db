// Selecting several turns, and what can be done to one or to many as a single step.
import { onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { offerUndo } from "./history.js";
import { menu } from "./menu.js";
import { count, part } from "./parts.js";
import { ask } from "./queue.js";
import { announce, edit, on, state } from "./state.js";

/** @type {Set<string>} */
export const selected = new Set();
let anchor = "";

/** @param {string[]} ids @param {boolean} isSelected */
function mark(ids, isSelected) {
  for (const id of ids) selected[isSelected ? "add" : "delete"](id);
  announce("change", ids);
}

/** @param {string} id @param {boolean} isSelected @param {boolean} [isRange] from the last one */
export function select(id, isSelected, isRange) {
  const ends = [isRange && state.turns.has(anchor) ? anchor : id, id].map((one) =>
    state.order.indexOf(one),
  );
  anchor = id;
  mark(state.order.slice(Math.min(...ends), Math.max(...ends) + 1), isSelected);
}

export const selectNone = () => mark([...selected], false);

/** @param {string[]} turns */
export async function remove(turns) {
  await edit("POST /turns/delete", {}, { turns });
  offerUndo(turns.length > 1 ? `${turns.length} turns deleted.` : "Turn deleted.");
  if (!document.activeElement?.checkVisibility() || document.activeElement === document.body)
    announce("focus", "");
}

/**
 * @param {string[]} turns @param {string | null} [except] a speaker
 * @returns {import("./menu.js").Item[]}
 */
export const speakerItems = (turns, except) =>
  state.speakers
    .filter(({ id }) => id !== except)
    .map(({ name, id }) => [name, () => edit("POST /turns/give", {}, { turns, speaker: id })]);

/** @param {string[]} turns @returns {import("./menu.js").Item[]} */
export function inclusionItems(turns) {
  return /** @type {const} */ (["context", "export"]).map((where) => {
    const included = !turns.some((id) => state.turns.get(id)?.turn[`in_${where}`]);
    const label = `${included ? "Put back in" : "Leave out of"} the ${where}`;
    return [label, () => edit("POST /turns/include", {}, { turns, where, included })];
  });
}

/** As one types the pages to print. @param {string[]} turns */
export function exportTurns(turns) {
  const wanted = new Set(turns);
  const has = (/** @type {number} */ index) => wanted.has(state.order[index]);
  const ranges = state.order.map((_, index) => {
    if (!has(index) || (has(index - 1) && has(index + 1))) return "";
    return `${index + 1}${has(index + 1) ? "-" : ", "}`;
  });
  state.gradio.trigger("export", { turns: ranges.join("").slice(0, -2) });
}

export function setUpSelection() {
  const turns = () => [...selected];
  onPress(part("select-all"), () => mark(state.order, true));
  onPress(part("select-none"), selectNone);
  onPress(part("speak-selected"), () => ask("POST /turns/redo", {}, { turns: turns() }));
  onPress(part("give-selected"), () => menu(part("give-selected"), speakerItems(turns())));
  onPress(part("leave-selected"), () => menu(part("leave-selected"), inclusionItems(turns())));
  onPress(part("export-selected"), () => exportTurns(turns()));
  onPress(part("delete-selected"), () => remove(turns()));
  on("change", () => {
    for (const id of selected) if (!state.turns.has(id)) selected.delete(id);
    part("selection").hidden = !selected.size;
    part("turns").classList.toggle("selecting", selected.size > 0);
    setText(part("selected"), count(selected.size, "turn"));
  });
}
