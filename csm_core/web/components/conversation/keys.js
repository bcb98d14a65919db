// Keyboard shortcuts. Keys are known by their place, since Alt changes their letters on a Mac.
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

function stopAll() {
  pause();
  return stopSpeaking();
}

/** @param {KeyboardEvent} event */
function actionFor({ key, code, altKey, ctrlKey, metaKey, shiftKey, target }) {
  if (key === "Escape") return !microphone.isOn && (selectedTurns.size ? selectNone : stopAll);
  if (altKey && !ctrlKey) {
    const number = Number(code.match(/^Digit(\d)$/)?.[1]) - 1;
    if (state.speakers[number]) return () => pickSpeaker(state.speakers[number].id);
    return { KeyR: () => byId("record").click(), KeyP: togglePlayAll }[code];
  }
  const isInText = target instanceof Element && target.matches(TEXT_FIELD);
  return (
    (ctrlKey || metaKey) &&
    key.toLowerCase() === "z" &&
    !isInText &&
    (() => undoOrRedo(shiftKey ? "redo" : "undo"))
  );
}

export function setUpKeys() {
  addEventListener("keydown", (event) => {
    const action = actionFor(event);
    if (
      !action ||
      !isConversationVisible() ||
      byId("root").querySelector("dialog[open], :popover-open")
    )
      return;
    event.preventDefault();
    attempt(byId("messages"), action);
  });
}
