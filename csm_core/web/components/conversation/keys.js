// The conversation's keyboard shortcuts.
import { attempt } from "../common/actions.js";
import { microphone } from "../recorder/recorder.js";
import { byId, isConversationVisible } from "./elements.js";
import { undoOrRedo } from "./history.js";
import { pause, togglePlayAll } from "./playback.js";
import { stopSpeaking } from "./queue.js";
import { selectedTurns, selectNone } from "./selection.js";
import { pickSpeaker, state } from "./state.js";

const TEXT_FIELD =
  "textarea, [contenteditable], input:not([type=radio], [type=checkbox], [type=range])";

function stopAllSound() {
  pause();
  return stopSpeaking();
}

function escapeAction() {
  if (microphone.isOn) return null; // The recorder and Talk have their own uses for Esc.
  return selectedTurns.size ? selectNone : stopAllSound;
}

/** @param {string} code the key's place on the keyboard, since Alt changes its letter on a Mac */
function altAction(code) {
  if (code === "KeyR") return () => byId("record").click();
  if (code === "KeyP") return togglePlayAll;
  const digit = code.match(/^Digit(\d)$/)?.[1];
  if (!digit) return null;
  const speaker = state.speakers[Number(digit) - 1];
  return speaker ? () => pickSpeaker(speaker.id) : null;
}

/** Returns a key's action, or null if it isn't a shortcut. @param {KeyboardEvent} event */
function actionFor({ key, code, altKey, ctrlKey, metaKey, shiftKey, target }) {
  if (key === "Escape") return escapeAction();
  if (altKey && !ctrlKey) return altAction(code);
  const isUndoKey = (ctrlKey || metaKey) && key.toLowerCase() === "z";
  const isInTextField = target instanceof Element && target.matches(TEXT_FIELD);
  if (isUndoKey && !isInTextField) return () => undoOrRedo(shiftKey ? "redo" : "undo");
  return null;
}

export function setUpKeys() {
  addEventListener("keydown", (event) => {
    const action = actionFor(event);
    if (!action || !isConversationVisible()) return;
    if (byId("root").querySelector("dialog[open], :popover-open")) return;
    event.preventDefault();
    attempt(byId("messages"), action);
  });
}
