// Selects turns, and does things to one turn or to many as a single step.
import { onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { formatCount } from "../common/values.js";
import { byId } from "./elements.js";
import { offerUndo } from "./history.js";
import { menuItem, openMenu } from "./menu.js";
import { requestSpeech } from "./queue.js";
import { edit, emit, on, state } from "./state.js";

/** @type {Set<string>} The ids of the selected turns. */
export const selectedTurns = new Set();
let lastClicked = ""; // the turn at which a range begins

/** @param {string[]} turns @param {boolean} isSelected */
function setSelected(turns, isSelected) {
  for (const id of turns) {
    if (isSelected) selectedTurns.add(id);
    else selectedTurns.delete(id);
  }
  emit("change", turns);
}

/**
 * Selects or deselects a turn. `isRange` extends that to all turns from the last clicked one.
 * @param {string} id
 */
export function selectTurn(id, { isSelected = true, isRange = false } = {}) {
  const otherEnd = isRange && state.turns.has(lastClicked) ? lastClicked : id;
  const ends = [state.order.indexOf(otherEnd), state.order.indexOf(id)];
  lastClicked = id;
  setSelected(state.order.slice(Math.min(...ends), Math.max(...ends) + 1), isSelected);
}

export const selectNone = () => setSelected([...selectedTurns], false);

/** Deletes turns, and offers to undo that. @param {string[]} turns */
export async function deleteTurns(turns) {
  await edit("POST /turns/delete", {}, { turns });
  offerUndo(turns.length > 1 ? `${turns.length} turns deleted.` : "Turn deleted.");
  const focused = document.activeElement;
  const isFocusLost = !focused?.checkVisibility() || focused === document.body;
  if (isFocusLost) emit("focus", ""); // "" focuses the list of turns, where Ctrl+Z undoes this.
}

/**
 * Makes a menu item for each speaker, which gives the turns to that speaker.
 * @param {string[]} turns
 * @param {string | null} [exceptSpeaker]
 */
export function reassignmentItems(turns, exceptSpeaker) {
  const speakers = state.speakers.filter(({ id }) => id !== exceptSpeaker);
  return speakers.map(({ id, name }) =>
    menuItem(name, () => edit("POST /turns/give", {}, { turns, speaker: id })),
  );
}

/**
 * Makes the menu item that leaves turns out of the context or the export. If all are left out
 * already, the item puts them back.
 * @param {string[]} turns
 * @param {"context" | "export"} where
 */
export function inclusionItem(turns, where) {
  const isAnyIncluded = turns.some((id) => state.turns.get(id)?.turn[`in_${where}`]);
  const verb = isAnyIncluded ? "Leave out of" : "Put back in";
  return menuItem(`${verb} the ${where}`, () =>
    edit("POST /turns/include", {}, { turns, where, included: !isAnyIncluded }),
  );
}

/** Writes the turns' numbers like pages to print, as in "1-3, 7". @param {string[]} turns */
function formatRanges(turns) {
  const wanted = new Set(turns);
  const isWanted = (/** @type {number} */ number) => wanted.has(state.order[number - 1]);
  const ranges = [];
  let first = 0;
  for (let number = 1; number <= state.order.length; number++) {
    if (!isWanted(number)) continue;
    if (!isWanted(number - 1)) first = number;
    if (!isWanted(number + 1)) ranges.push(first === number ? `${number}` : `${first}-${number}`);
  }
  return ranges.join(", ");
}

/** Hands these turns to the page's Export tab. @param {string[]} turns */
export function exportTurns(turns) {
  state.gradio.trigger("export", { turns: formatRanges(turns) });
}

/** Drops deleted turns from the selection, and shows the toolbar if any turns remain in it. */
function draw() {
  for (const id of selectedTurns) {
    if (!state.turns.has(id)) selectedTurns.delete(id);
  }
  byId("selection").hidden = !selectedTurns.size;
  byId("turns").classList.toggle("selecting", selectedTurns.size > 0);
  setText(byId("selected"), formatCount(selectedTurns.size, "turn"));
}

/**
 * Makes a button of the toolbar act on the turns that are selected when it is pressed.
 * @param {string} name
 * @param {(turns: string[], button: HTMLElement) => unknown} action
 */
function onToolbarPress(name, action) {
  const button = byId(name);
  onPress(button, () => action([...selectedTurns], button));
}

export function setUpSelection() {
  onPress(byId("select-all"), () => setSelected(state.order, true));
  onPress(byId("select-none"), selectNone);
  onToolbarPress("speak-selected", (turns) => requestSpeech("POST /turns/redo", {}, { turns }));
  onToolbarPress("give-selected", (turns, button) => openMenu(button, reassignmentItems(turns)));
  onToolbarPress("leave-selected", (turns, button) =>
    openMenu(button, [inclusionItem(turns, "context"), inclusionItem(turns, "export")]),
  );
  onToolbarPress("export-selected", exportTurns);
  onToolbarPress("delete-selected", deleteTurns);
  on("change", draw);
}
