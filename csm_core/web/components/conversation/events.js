// Follows the open conversation through the server's stream of events.
import { Refusal, showMessage } from "../common/actions.js";
import { sleep } from "../common/dom.js";
import { send, throwUnreachable } from "./api.js";
import { byId } from "./elements.js";
import { applyChanges, emit, on, state } from "./state.js";

const RETRY_MILLISECONDS = 1000;
const MAX_WAIT_MILLISECONDS = 1000; // If the stream isn't open by then, a line is sent anyway.

let connection = new AbortController();
let isConnectionLost = false;
/** @type {Promise<unknown>} It resolves when the latest stream has brought its first data. */
let streamOpened = Promise.resolve();

/** Waits briefly for the stream to open, so that the page doesn't miss a line's first audio. */
export const streamReady = () => Promise.race([streamOpened, sleep(MAX_WAIT_MILLISECONDS)]);

/**
 * Tells whether the tab is hidden, has loaded, and has no lines queued. Such a tab closes its
 * stream, since a browser allows only six connections to a server across all tabs.
 */
function isIdle() {
  const hasLoaded = Boolean(state.cursor) || state.isDeleted;
  return document.hidden && !state.queue && hasLoaded;
}

/** @param {Schemas["State"]} status */
function applyStatus(status) {
  state.isDeleted = false;
  state.queue = status.queue;
  state.isMetered = status.is_metered;
  state.transcribing = status.transcribing;
  state.status = status;
  if (status.changes) applyChanges(status.changes, { isPushed: true });
  emit("status", status);
}

/** @param {Schemas["State"] | Schemas["Sound"] | Schemas["Trouble"]} event */
function receive(event) {
  if (event.kind === "sound") {
    emit("sound", event);
    return;
  }
  const wasDeleted = state.isDeleted;
  const oldTranscribing = JSON.stringify(state.transcribing);
  switch (event.kind) {
    case "state":
      applyStatus(event);
      break;
    case "deleted":
      state.isDeleted = true;
      state.queue = null;
      break;
    case "trouble":
      showMessage(byId("messages"), event.message);
      break;
  }
  if (wasDeleted !== state.isDeleted || oldTranscribing !== JSON.stringify(state.transcribing)) {
    emit("change", null);
  }
  if (isConnectionLost) emit("reconnected");
  isConnectionLost = false;
  if (isIdle()) connection.abort();
}

/** Opens one stream, and receives its events until it ends. @param {AbortSignal} signal */
async function readStream(signal) {
  let markOpened = () => {};
  streamOpened = new Promise((resolve) => {
    markOpened = () => resolve(undefined);
  });
  const route = "GET /studio/conversations/{conversation}/events";
  const response = await send(route, { conversation: state.id, cursor: state.cursor }, { signal });
  if (!response.body) return;

  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = ""; // the start of an event whose end hasn't come yet
  while (true) {
    const { done, value } = await reader.read().catch(throwUnreachable);
    if (done || signal.aborted) return;
    // Each event is "data: ", its JSON, and an empty line.
    const events = (unfinished + value).split("\n\n");
    unfinished = events.pop() ?? "";
    for (const event of events) receive(JSON.parse(event.slice("data: ".length)));
    markOpened();
  }
}

/** @param {unknown} error */
function reportBrokenStream(error) {
  if (error instanceof Refusal) {
    isConnectionLost = true;
    emit("lost", error);
  } else {
    reportError(error);
  }
}

/** Replaces the stream with one for the open conversation, and reopens that whenever it ends. */
export async function connect() {
  connection.abort();
  connection = new AbortController();
  const { signal } = connection;
  while (!signal.aborted) {
    try {
      await readStream(signal);
    } catch (error) {
      if (!signal.aborted) reportBrokenStream(error);
    }
    await sleep(RETRY_MILLISECONDS);
  }
}

export function setUpEvents() {
  on("open", connect);
  document.addEventListener("visibilitychange", () => {
    if (isIdle()) connection.abort();
    else if (connection.signal.aborted) connect();
  });
}
