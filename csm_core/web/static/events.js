// Follows the open conversation through the server's stream of events.
import { Refusal, UNREACHABLE, randomId, send } from "./api.js";
import { toast } from "./overlays.js";
import { announce, apply, on, openLatest, state, within } from "./state.js";

const RETRY_MILLISECONDS = 1000;
export const page = randomId(6); // the server sends it the sound of the lines that it asks for
let connection = null;
let isHeard; // resolves once the stream is open

// So that a line's first sound isn't made before there is a way for it to come.
export const listening = () =>
  Promise.race([isHeard, new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS))]);

function receive({ kind, changes, ...event }) {
  if (kind === "sound") return announce("sound", event);
  if (kind === "trouble") return toast(event.message, { error: true });
  if (kind === "deleted") return openLatest();
  const before = state.transcribing;
  Object.assign(state, event);
  if (changes) apply(changes, { evenIfOlder: true });
  if (JSON.stringify(before) !== JSON.stringify(state.transcribing)) announce("change");
  announce("status");
  if (document.hidden && !state.queue) connect();
}

async function follow(signal, opened) {
  const response = await send("GET", within("events", { page }), { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { done, value } = await reader.read().catch(() => {
      throw new Refusal(UNREACHABLE);
    });
    if (done || signal.aborted) return;
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const event of events) receive(JSON.parse(event.slice("data: ".length)));
    opened();
  }
}

// A browser has six connections to a server, so a hidden tab with nothing to hear lets go of its.
async function connect() {
  connection?.abort();
  if (document.hidden && !state.queue) return;
  const { signal } = (connection = new AbortController());
  while (!signal.aborted) {
    let opened;
    isHeard = new Promise((resolve) => (opened = resolve));
    await follow(signal, opened).catch((error) => {
      if (signal.aborted) return;
      if (error instanceof Refusal) announce("lost", error.message);
      else reportError(error);
    });
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

export function setUpEvents() {
  on("open", connect);
  document.addEventListener("visibilitychange", () => {
    if (state.id && (document.hidden ? !state.queue : (connection?.signal.aborted ?? true)))
      connect();
  });
}
