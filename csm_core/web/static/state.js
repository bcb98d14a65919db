// The open conversation as the server last described it, and the ways to change it.
import { request } from "./api.js";

export const state = {
  id: null,
  revision: -1,
  cursor: "",
  speakers: [],
  order: [],
  turns: new Map(),
  needs: new Map(), // by turn, why it wants a take
  steps: {},
  queue: null,
  transcribing: {},
  model: { model: "" },
  nextSpeaker: 0, // by the server's rule
  picked: null, // who is next, if the person has chosen
  get speaker() {
    return Math.min(this.picked ?? this.nextSpeaker, this.speakers.length - 1);
  },
  context: null, // what the next line would hear
};

const events = new EventTarget();
export const on = (name, listener) =>
  events.addEventListener(name, ({ detail }) => listener(detail));
export const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

// Edits go one after another, so that each builds on the one before.
let last = Promise.resolve();
function inTurn(work) {
  const result = last.then(work);
  last = result.catch(() => {});
  return result;
}

// Answers and pushed events overtake each other, and either may bring a change first.
export function apply(changes, { evenIfOlder = false } = {}) {
  const isWhole = !changes.since;
  const isNews = changes.revision > state.revision || (isWhole && evenIfOlder);
  if (changes.id !== state.id || !isNews || parseInt(changes.since) > state.revision) return;
  for (const { turn, text, to_say: toSay, need, failure, takes } of changes.turns) {
    const flat = takes.map(({ take, ...facts }) => ({ ...take, ...facts }));
    state.turns.set(turn.id, { ...turn, text, toSay, need, failure, takes: flat });
    if (need) state.needs.set(turn.id, need);
    else state.needs.delete(turn.id);
  }
  const { revision, cursor, title, steps, next_speaker: nextSpeaker, order, speakers } = changes;
  Object.assign(state, { revision, cursor, title, steps, nextSpeaker });
  if (speakers) state.speakers = speakers;
  if (order) {
    const kept = new Set((state.order = order));
    for (const id of state.turns.keys()) {
      if (!kept.has(id)) (state.turns.delete(id), state.needs.delete(id));
    }
  }
  announce("change", order || speakers ? null : changes.turns.map(({ turn }) => turn.id));
}

// The address of one of a conversation's routes.
export function within(path = "", query = {}, id = state.id) {
  const cursor = id === state.id ? state.cursor : "";
  return `conversations/${id}${path && `/${path}`}?${new URLSearchParams({ cursor, ...query })}`;
}

export function edit(method, path, body, id = state.id) {
  return inTurn(async () => apply(await request(method, within(path, {}, id), body)));
}

export const sync = () => edit("GET", "");

// Resolves when the edits made so far have been saved.
export const settled = () => last;

export function open(id) {
  return inTurn(async () => {
    const changes = await request("GET", `conversations/${id}`);
    const another = id !== state.id;
    sessionStorage.setItem("conversation", id);
    if (another) Object.assign(state, { id, picked: null, queue: null, transcribing: {} });
    apply(changes, { evenIfOlder: true });
    if (another) announce("open");
  });
}

let opening = null;
export const openLatest = () => (opening ??= findLatest().finally(() => (opening = null)));

async function findLatest() {
  const saved = (await request("POST", "conversations/search", {})).map((one) => one.id);
  const remembered = sessionStorage.getItem("conversation");
  await open(
    saved.includes(remembered)
      ? remembered
      : (saved[0] ?? (await request("POST", "conversations"))),
  );
}

export const chosenTake = (turn) => turn.takes.find((take) => take.id === turn.chosen);
