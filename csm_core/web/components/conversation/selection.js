// Selecting several turns, and what can be done to one or to many as a single step.
import { onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { byId, formatCount } from "./elements.js";
import { offerUndo } from "./history.js";
import { openMenu } from "./menu.js";
import { requestSpeech } from "./queue.js";
import { edit, emit, on, state } from "./state.js";

/** @type {Set<string>} */
export const selectedTurns = new Set();
let anchor = "";

/** @param {string[]} ids @param {boolean} isSelected */
function mark(ids, isSelected) {
  for (const id of ids) selectedTurns[isSelected ? "add" : "delete"](id);
  emit("change", ids);
}

/** @param {string} id @param {boolean} isSelected @param {boolean} [isRange] from the last one */
export function selectTurn(id, isSelected, isRange) {
  const ends = [isRange && state.turns.has(anchor) ? anchor : id, id].map((one) =>
    state.order.indexOf(one),
  );
  anchor = id;
  mark(state.order.slice(Math.min(...ends), Math.max(...ends) + 1), isSelected);
}

export const selectNone = () => mark([...selectedTurns], false);

/** @param {string[]} turns */
export async function deleteTurns(turns) {
  await edit("POST /turns/delete", {}, { turns });
  offerUndo(turns.length > 1 ? `${turns.length} turns deleted.` : "Turn deleted.");
  if (!document.activeElement?.checkVisibility() || document.activeElement === document.body)
    emit("focus", "");
}

/**
 * @param {string[]} turns @param {string | null} [except] a speaker
 * @returns {import("./menu.js").Item[]}
 */
export const reassignmentItems = (turns, except) =>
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
  const turns = () => [...selectedTurns];
  onPress(byId("select-all"), () => mark(state.order, true));
  onPress(byId("select-none"), selectNone);
  onPress(byId("speak-selected"), () => requestSpeech("POST /turns/redo", {}, { turns: turns() }));
  onPress(byId("give-selected"), () => openMenu(byId("give-selected"), reassignmentItems(turns())));
  onPress(byId("leave-selected"), () => openMenu(byId("leave-selected"), inclusionItems(turns())));
  onPress(byId("export-selected"), () => exportTurns(turns()));
  onPress(byId("delete-selected"), () => deleteTurns(turns()));
  on("change", () => {
    for (const id of selectedTurns) if (!state.turns.has(id)) selectedTurns.delete(id);
    byId("selection").hidden = !selectedTurns.size;
    byId("turns").classList.toggle("selecting", selectedTurns.size > 0);
    setText(byId("selected"), formatCount(selectedTurns.size, "turn"));
  });
}
