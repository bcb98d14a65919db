// Undo and redo. They take this tab's own steps, and say what they did.
import { onPress, Refusal, showMessage } from "../common/actions.js";
import { byId } from "./elements.js";
import { connect } from "./events.js";
import { edit, on, request, state } from "./state.js";

/** @type {HTMLElement | undefined} */
let latest;
let agreed = ""; // the cursor at which the person last chose to take another tab's step

/** @param {string} message @param {import("../common/actions.js").Offers} offers */
function say(message, offers, role = "status") {
  latest?.remove();
  latest = showMessage(byId("messages"), message, offers, role);
}

/** Says what has just been done, and offers to undo that very step. @param {string} message */
export function offerUndo(message) {
  const id = state.undo?.id;
  say(message, { Undo: () => undoOrRedo("undo", id) });
}

export async function restoreConversation() {
  await request("POST /restore");
  connect();
}

/** @param {"undo" | "redo"} stack @param {number} [id] of a certain step, whoever made it */
export async function undoOrRedo(stack, id, isAnothers = false) {
  if (state.isDeleted) return stack === "undo" ? restoreConversation() : undefined;
  const wanted = id ?? (agreed === state.cursor ? state[stack]?.id : undefined);
  try {
    const { value: label } = await edit("POST /history/{stack}", { stack, step: wanted });
    if (isAnothers || wanted !== id) agreed = state.cursor;
    if (stack === "undo") say(`Undone: ${label}.`, { Redo: () => undoOrRedo("redo") });
    else offerUndo(`Redone: ${label}.`);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const offers = Object.entries(error.choices).map(([label, other]) => [
      label,
      () => undoOrRedo(stack, Number(other), true),
    ]);
    say(error.message, Object.fromEntries(offers), "alert");
  }
}

export function setUpHistory() {
  for (const [stack, verb] of /** @type {const} */ ([
    ["undo", "Undo"],
    ["redo", "Redo"],
  ])) {
    const button = byId(stack, HTMLButtonElement);
    onPress(button, () => undoOrRedo(stack));
    on("change", () => {
      button.disabled = !state[stack];
      button.title = button.ariaLabel = `${verb} ${state[stack]?.label ?? ""}`.trim();
    });
  }
  on("open", () => latest?.remove());
}
