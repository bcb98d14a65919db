// The open conversation as the server last described it, and the ways to change it.
import { readJson, send } from "./api.js";

const unopened = () => ({
  revision: -1,
  cursor: "",
  title: "",
  name: "",
  /** @type {Schemas["Speaker"][]} */ speakers: [],
  /** @type {string[]} */ order: [],
  /** @type {Map<string, TurnView>} */ turns: new Map(),
  /** @type {Set<string>} the turns that want a take */ turnsNeedingTakes: new Set(),
  /** @type {Changes["undo"]} */ undo: null,
  /** @type {Changes["redo"]} */ redo: null,
  defaultSpeaker: "",
  /** @type {string | null} who is next, if the person has chosen */ pickedSpeaker: null,
  /** @type {Schemas["NextContext"] | null} */ context: null,
  /** @type {Schemas["QueueStatus"] | null} */ queue: null,
  /** @type {Record<string, number>} */ transcribing: {},
  isDeleted: false, // The server has no such conversation for this person, for whatever reason.
  /** @type {boolean | null} whether it is among their deleted ones, once that is known */
  isRestorable: null,
});

export const NOT_HERE = "There is no conversation of yours at this address.";

export const state = {
  id: "",
  ...unopened(),
  isMetered: false,
  /** @type {Schemas["State"] | null} the last that the server sent */ status: null,
  /** @type {Schemas["Start"]} */ startInfo: /** @type {any} */ (null),
  /** @type {Gradio} */ gradio: /** @type {any} */ (null),
};

/** @param {string | null} id */
export const speakerById = (id) => state.speakers.find((one) => one.id === id);
/** Returns the id of the speaker who is next. */
export const nextSpeakerId = () => speakerById(state.pickedSpeaker)?.id ?? state.defaultSpeaker;
/** @param {string | null} id */
export const speakerName = (id) => speakerById(id)?.name ?? "";
/** @param {TurnView | undefined} view */
export const chosenTake = (view) => view?.takes.find(({ take }) => take.id === view.turn.chosen);

/**
 * @typedef {object} Events
 * @property {void} open Another conversation has been opened.
 * @property {string[] | null} change These turns have changed. With null, any may have.
 * @property {Schemas["State"]} status The server has sent its state.
 * @property {Schemas["Sound"]} sound A chunk of a take that is being made has come.
 * @property {import("../common/actions.js").Refusal} lost The studio can't be reached.
 * @property {void} reconnected The studio can be reached again.
 * @property {void} picked The person has chosen who is next.
 * @property {void} context What the next line would hear has changed.
 * @property {void} playback Playback has started, moved on or stopped.
 * @property {import("./drafts.js").Address} draft The draft of this field has changed.
 * @property {{ sent: import("./drafts.js").Draft, saved: import("./drafts.js").Saved }} saved
 *   The server has stored a draft.
 * @property {string} compose This text is to be added to the next line.
 * @property {string} focus This turn's text is to get the focus.
 * @property {void} added The person has added a turn at the end.
 * @property {void} script A script has been applied.
 */
const events = new EventTarget();

/**
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {(detail: Events[Name]) => unknown} listener
 */
export const on = (name, listener) =>
  events.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail));

/** @template {keyof Events} Name @param {Name} name @param {Events[Name]} [detail] */
export const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

/** @param {string | null} id of a speaker, or null for whoever the studio says */
export function pickSpeaker(id) {
  state.pickedSpeaker = id;
  emit("picked");
}

/** @param {string} id */
export function openConversation(id) {
  if (id === state.id) return;
  Object.assign(state, { id }, unopened());
  emit("open");
  emit("change", null);
}

/** Forgets the turns that are no longer in the order. */
function dropRemovedTurns() {
  const present = new Set(state.order);
  for (const id of state.turns.keys()) {
    if (present.has(id)) continue;
    state.turns.delete(id);
    state.turnsNeedingTakes.delete(id);
  }
}

/**
 * Takes over changes from the server, unless they are known already or leave a gap.
 * Answers and pushed events overtake each other, so either may bring a change first.
 * @param {Changes} changes
 */
export function applyChanges(changes, { isPushed = false } = {}) {
  const isWholeConversation = isPushed && !changes.since;
  const isNew = changes.revision > state.revision || isWholeConversation;
  const leavesGap = Number.parseInt(changes.since, 10) > state.revision;
  if (changes.id !== state.id || !isNew || leavesGap) return;
  for (const view of changes.turns) {
    state.turns.set(view.turn.id, view);
    if (view.need) state.turnsNeedingTakes.add(view.turn.id);
    else state.turnsNeedingTakes.delete(view.turn.id);
  }
  const { revision, cursor, title, name, undo, redo, order, speakers } = changes;
  Object.assign(state, { revision, cursor, title, name, undo, redo });
  state.defaultSpeaker = changes.next_speaker;
  if (speakers) state.speakers = speakers;
  if (order) {
    state.order = order;
    dropRemovedTurns();
  }
  const changedTurns = changes.turns.map(({ turn }) => turn.id);
  emit("change", order || speakers ? null : changedTurns);
}

/**
 * Calls a route of the open conversation, or of the one that the parameters name, and applies the
 * changes in its answer.
 * @template {InnerRoute} R
 * @param {R} route @param {Arguments<Whole<R>>} given
 * @returns {Promise<AnswerOf<Whole<R>>>}
 */
export async function request(route, ...given) {
  const parameters = { conversation: state.id, ...given[0] };
  const cursor = parameters.conversation === state.id ? state.cursor : "";
  const whole = /** @type {Route} */ (route.replace(" ", " /studio/conversations/{conversation}"));
  const answer = await readJson(await send(whole, { cursor, ...parameters }, given[1]));
  const changes = answer?.changes ?? answer;
  if (changes?.cursor) applyChanges(changes);
  return answer;
}

/** @type {Promise<unknown>} */
let lastWork = Promise.resolve();

/**
 * Does the work after all that was asked for earlier, so that each change builds on the last.
 * @template T
 * @param {() => Promise<T>} work
 */
export function runInOrder(work) {
  const result = lastWork.then(work);
  lastWork = result.catch(() => {}); // Its own caller gets the error.
  return result;
}

/** Makes a request in its turn, for the conversation that is open now. @type {typeof request} */
export function edit(route, ...given) {
  given[0] = Object.assign({ conversation: state.id }, given[0]);
  return runInOrder(() => request(route, ...given));
}
