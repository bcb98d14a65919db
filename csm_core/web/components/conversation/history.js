// Undoes and redoes this browser tab's own steps, and says what was done. For a step that another
// tab made, the server first asks for consent.
import { offersForChoices, onPress, Refusal, showMessage } from "../common/actions.js";
import { setLabel } from "../common/dom.js";
import { byId } from "./elements.js";
import { connect } from "./events.js";
import { edit, on, request, state } from "./state.js";

/** @typedef {"undo" | "redo"} Stack */

/** @type {HTMLElement | undefined} */
let lastMessage;
/**
 * The value of `state.cursor` right after the person last agreed to undo or redo another tab's
 * step. Until something else changes the conversation, they can go on without being asked again.
 */
let consentCursor = "";

/**
 * @param {string} text
 * @param {import("../common/actions.js").Offers} offers
 * @param {"status" | "alert"} role
 */
function replaceMessage(text, offers, role = "status") {
  lastMessage?.remove();
  lastMessage = showMessage(byId("messages"), text, { offers, role });
}

/** Says what has just been done, and offers to undo that very step. @param {string} text */
export function offerUndo(text) {
  const stepId = state.undo?.id;
  replaceMessage(text, { Undo: () => undoOrRedo("undo", { stepId }) });
}

/** Brings the open conversation back after it has been deleted. */
export async function restoreConversation() {
  await request("POST /restore");
  connect();
}

/**
 * Undoes or redoes a step. In a deleted conversation, undo restores the conversation.
 * @param {Stack} stack
 * @param {object} options
 * @param {number} [options.stepId] the step to undo or redo, whichever tab made it
 * @param {boolean} [options.hasConsented] whether the person has just agreed to another tab's step
 */
export async function undoOrRedo(stack, { stepId, hasConsented = false } = {}) {
  if (state.isDeleted) {
    if (stack === "undo") await restoreConversation();
    return;
  }
  const consentedStepId = consentCursor === state.cursor ? state[stack]?.id : undefined;
  const step = stepId ?? consentedStepId;
  const usesConsent = hasConsented || step !== stepId;
  try {
    const { value: label } = await edit("POST /history/{stack}", { stack, step });
    if (usesConsent) consentCursor = state.cursor;
    if (stack === "undo") replaceMessage(`Undone: ${label}.`, { Redo: () => undoOrRedo("redo") });
    else offerUndo(`Redone: ${label}.`);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    // If the refusal asks for consent, its button's answer is the id of the other tab's step.
    const offers = offersForChoices(error, (answer) =>
      undoOrRedo(stack, { stepId: Number(answer), hasConsented: true }),
    );
    replaceMessage(error.message, offers, "alert");
  }
}

/** @param {Stack} stack @param {string} verb */
function setUpButton(stack, verb) {
  const button = byId(stack, HTMLButtonElement);
  onPress(button, () => undoOrRedo(stack));
  on("change", () => {
    const step = state[stack];
    button.disabled = !step;
    setLabel(button, `${verb} ${step?.label ?? ""}`.trim());
  });
}

export function setUpHistory() {
  setUpButton("undo", "Undo");
  setUpButton("redo", "Redo");
  on("open", () => lastMessage?.remove());
}
