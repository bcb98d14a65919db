// Follows the open conversation through the server's stream of events.
import { Refusal, showMessage } from "../common/actions.js";
import { send, unreachable } from "./api.js";
import { byId } from "./elements.js";
import { applyChanges, emit, on, state } from "./state.js";

const RETRY_MILLISECONDS = 1000;
const later = () => new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
let connection = new AbortController();
let isLost = false;
/** @type {Promise<unknown>} resolves once the stream is open */
let opening = Promise.resolve();

/** So that a line's first sound isn't made before there is a way for it to come. */
export const streamReady = () => Promise.race([opening, later()]);

// A browser has six connections to a server, so a hidden tab with nothing to hear lets go of its.
const canRest = () => document.hidden && !state.queue && (state.cursor || state.isDeleted);

/** @param {Schemas["State"] | Schemas["Sound"] | Schemas["Trouble"]} event */
function receive(event) {
  if (event.kind === "sound") {
    emit("sound", event);
    return;
  }
  if (event.kind === "trouble") showMessage(byId("messages"), event.message);
  const [wasDeleted, transcribing] = [state.isDeleted, JSON.stringify(state.transcribing)];
  if (event.kind === "deleted") Object.assign(state, { isDeleted: true, queue: null });
  if (event.kind === "state") {
    Object.assign(state, { isDeleted: false, queue: event.queue, isMetered: event.is_metered });
    Object.assign(state, { transcribing: event.transcribing, status: event });
    if (event.changes) applyChanges(event.changes, { isPushed: true });
    emit("status", event);
  }
  if (wasDeleted !== state.isDeleted || transcribing !== JSON.stringify(state.transcribing)) {
    emit("change", null);
  }
  if (isLost) emit("reconnected");
  isLost = false;
  if (canRest()) connection.abort();
}

/** @param {AbortSignal} signal @param {(value?: unknown) => void} opened */
async function follow(signal, opened) {
  const route = "GET /studio/conversations/{conversation}/events";
  const { body } = await send(
    route,
    { conversation: state.id, cursor: state.cursor },
    undefined,
    signal,
  );
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; reader; ) {
    const { done, value } = await reader.read().catch(() => Promise.reject(unreachable()));
    if (done || signal.aborted) return;
    const events = (rest + value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) receive(JSON.parse(event.slice("data: ".length)));
    opened();
  }
}

export async function connect() {
  connection.abort();
  connection = new AbortController();
  const { signal } = connection;
  while (!signal.aborted) {
    await new Promise((ended) => {
      opening = new Promise((opened) => ended(follow(signal, opened)));
    }).catch((error) => {
      if (signal.aborted) return;
      if (!(error instanceof Refusal)) return reportError(error);
      isLost = true;
      emit("lost", error);
    });
    await later();
  }
}

export function setUpEvents() {
  on("open", connect);
  document.addEventListener("visibilitychange", () => {
    if (canRest()) connection.abort();
    else if (connection.signal.aborted) connect();
  });
}
