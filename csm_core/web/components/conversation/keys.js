// Keyboard shortcuts. Keys are known by their place, since Alt changes their letters on a Mac.
import { attempt } from "../common/actions.js";
import { microphone } from "../recorder/recorder.js";
import { step } from "./history.js";
import { isShown, part } from "./parts.js";
import { pause, toggleAll } from "./playback.js";
import { stop } from "./queue.js";
import { selected, selectNone } from "./selection.js";
import { pick, state } from "./state.js";

const TEXT_FIELD =
  "textarea, [contenteditable], input:not([type=radio], [type=checkbox], [type=range])";

function stopAll() {
  pause();
  return stop();
}

/** @param {KeyboardEvent} event */
function actionFor({ key, code, altKey, ctrlKey, metaKey, shiftKey, target }) {
  if (key === "Escape") return !microphone.isOn && (selected.size ? selectNone : stopAll);
  if (altKey && !ctrlKey) {
    const number = Number(code.match(/^Digit(\d)$/)?.[1]) - 1;
    if (state.speakers[number]) return () => pick(state.speakers[number].id);
    return { KeyR: () => part("record").click(), KeyP: toggleAll }[code];
  }
  const isInText = target instanceof Element && target.matches(TEXT_FIELD);
  return (
    (ctrlKey || metaKey) &&
    key.toLowerCase() === "z" &&
    !isInText &&
    (() => step(shiftKey ? "redo" : "undo"))
  );
}

export function setUpKeys() {
  addEventListener("keydown", (event) => {
    const action = actionFor(event);
    if (!action || !isShown() || part("root").querySelector("dialog[open], :popover-open")) return;
    event.preventDefault();
    attempt(part("messages"), action);
  });
}
