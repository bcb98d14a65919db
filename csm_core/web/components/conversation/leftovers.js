// Says when recorded sound is kept that no turn uses, and offers to discard it.
import { onPress } from "../common/actions.js";
import { debounced, setText } from "../common/dom.js";
import { formatDuration } from "../common/values.js";
import { byId, pixelsToEnd, scrollToEnd } from "./elements.js";
import { offerUndo } from "./history.js";
import { edit, on, request, revisionKey, state } from "./state.js";

const MIN_SECONDS = 0.1; // Less than this is no sound that anyone could make out.
const REFRESH_MILLISECONDS = 500; // without a further change, after which the studio is asked

let shownRevision = ""; // the revision key for which the notice holds

/** @param {number} seconds of unused sound */
function drawNotice(seconds) {
  const wasAtEnd = pixelsToEnd() < 1;
  byId("leftovers").hidden = seconds < MIN_SECONDS;
  setText(
    byId("leftovers-text"),
    `The studio still keeps ${formatDuration(seconds)} of recorded sound that no turn uses, ` +
      "such as long pauses and what you have deleted. It is in no export.",
  );
  if (wasAtEnd) scrollToEnd();
}

async function refresh() {
  const revision = revisionKey();
  if (!state.cursor || revision === shownRevision) return;
  const seconds = await request("GET /leftovers").catch(() => null); // The status line says why.
  if (seconds === null || revision !== revisionKey()) return;
  shownRevision = revision;
  drawNotice(seconds);
}

async function discard() {
  const button = byId("discard", HTMLButtonElement);
  button.disabled = true; // A long recording takes a while.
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
  on("change", debounced(refresh, REFRESH_MILLISECONDS));
  on("open", () => {
    shownRevision = "";
    byId("leftovers").hidden = true;
  });
}
