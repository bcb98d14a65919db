// Says when recorded sound is kept that no turn uses, and offers to discard it.
import { onPress } from "../common/actions.js";
import { debounced, setText } from "../common/dom.js";
import { byId, formatDuration } from "./elements.js";
import { offerUndo } from "./history.js";
import { edit, on, request, state } from "./state.js";

const LEAST_SECONDS = 0.1; // less than this is no sound that anyone could make out
let measured = ""; // the conversation and the revision that the notice is true of

async function refresh() {
  const wanted = `${state.id} ${state.revision}`;
  if (!state.cursor || measured === wanted) return;
  const seconds = await request("GET /leftovers").catch(() => null); // the status line says why
  if (seconds === null || wanted !== `${state.id} ${state.revision}`) return;
  measured = wanted;
  const scroll = byId("scroll");
  const wasAtEnd = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 1;
  byId("leftovers").hidden = seconds < LEAST_SECONDS;
  setText(
    byId("leftovers-text"),
    `The studio still keeps ${formatDuration(seconds)} of recorded sound that no turn uses, such as ` +
      "long pauses and what you have deleted. It is in no export.",
  );
  if (wasAtEnd) scroll.scrollTop = scroll.scrollHeight;
}

async function discard() {
  const button = byId("discard", HTMLButtonElement);
  button.disabled = true; // a long recording takes a while
  try {
    await edit("DELETE /leftovers");
  } finally {
    button.disabled = false;
  }
  byId("leftovers").hidden = true;
  offerUndo("Discarded. It leaves the disk in an hour.");
}

export function setUpLeftovers() {
  onPress(byId("discard"), discard);
  on("change", debounced(refresh, 500));
  on("open", () => {
    measured = "";
    byId("leftovers").hidden = true;
  });
}
