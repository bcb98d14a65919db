// Tells the person when the studio stores recorded sound that no turn uses, and offers to drop it.
import { onPress } from "../common/actions.js";
import { debounced, setText } from "../common/dom.js";
import { formatDuration } from "../common/values.js";
import { byId, pixelsToEnd, scrollToEnd } from "./elements.js";
import { offerUndo } from "./history.js";
import { edit, on, request, revisionKey, state } from "./state.js";

const MIN_SECONDS = 0.1; // Anything shorter can't be made out, so it gets no notice.
const REFRESH_MILLISECONDS = 500; // The studio is asked this long after the last change.

let shownRevision = ""; // the `revisionKey()` for which the notice was last drawn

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
  const seconds = await request("GET /leftovers").catch(() => null); // status.js shows outages.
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
