// The open conversation as the server last described it, and the ways to change it.
import { readJson, send } from "./api.js";

export const NOT_HERE = "There is no conversation of yours at this address.";

/** Returns the state of a conversation that the server hasn't described yet. */
const emptyConversation = () => ({
  revision: -1,
  /**
   * The server's marker for the version of the conversation that this browser tab has. Requests
   * send it back, to get only the later changes. It is empty until the conversation has loaded.
   */
  cursor: "",
  title: "",
  /** The title, or else the conversation's first words. */
  name: "",
  /** @type {Schemas["Speaker"][]} */
  speakers: [],
  /** @type {string[]} The ids of the turns. */
  order: [],
  /** @type {Map<string, TurnView>} */
  turns: new Map(),
  /** @type {Set<string>} */
  turnsNeedingTakes: new Set(),
  /** @type {Changes["undo"]} */
  undo: null,
  /** @type {Changes["redo"]} */
  redo: null,
  /** The speaker who is next unless the person picks one. */
  defaultSpeaker: "",
  /** @type {string | null} */
  pickedSpeaker: null,
  /** @type {Schemas["NextContext"] | null} The context that the next line would get. */
  context: null,
  /** @type {Schemas["QueueStatus"] | null} It is null while no line waits to be spoken. */
  queue: null,
  /** @type {Record<string, number>} For each take that is being transcribed, the fraction done. */
  transcribing: {},
  /** Whether the server has no such conversation for this person, for whatever reason. */
  isDeleted: false,
  /** @type {boolean | null} Whether a missing conversation can be restored; null if unknown. */
  isRestorable: null,
});

export const state = {
  /** The id of the open conversation. */
  id: "",
  ...emptyConversation(),
  /** Whether speech spends the visitor's quota, as it does on ZeroGPU. */
  isMetered: false,
  /** @type {Schemas["State"] | null} The latest status that the server has sent. */
  status: null,
  // main.js sets these two before it starts the other modules.
  /** @type {Schemas["Start"]} */
  startInfo: /** @type {any} */ (null),
  /** @type {Gradio} */
  gradio: /** @type {any} */ (null),
};

/** @param {string | null} id */
export const speakerById = (id) => state.speakers.find((speaker) => speaker.id === id);

/** @param {string | null} id */
export const speakerName = (id) => speakerById(id)?.name ?? "";

/** Returns the picked speaker's id, if they are in the cast, or else the default speaker's. */
export const nextSpeakerId = () => speakerById(state.pickedSpeaker)?.id ?? state.defaultSpeaker;

/** Returns the take that a turn plays, if it has one. @param {TurnView | undefined} view */
export const chosenTake = (view) => view?.takes.find(({ take }) => take.id === view.turn.chosen);

/** Returns a turn's number, counted from 1, or 0 if there is no such turn. @param {string} id */
export const turnNumber = (id) => state.order.indexOf(id) + 1;

/** Returns a key that changes with each edit, and when another conversation is opened. */
export const revisionKey = () => `${state.id} ${state.revision}`;

/**
 * @typedef {object} Events The events that the modules send each other, and each one's payload.
 * @property {void} open Another conversation has been opened.
 * @property {string[] | null} change These turns have changed. With null, any may have.
 * @property {Schemas["State"]} status The server has sent its state.
 * @property {Schemas["Sound"]} sound A chunk of a take that is being made has come.
 * @property {import("../common/actions.js").Refusal} lost The studio can't be reached.
 * @property {void} reconnected The studio can be reached again.
 * @property {void} picked The person has chosen who is next.
 * @property {void} context The next line's context has been fetched.
 * @property {void} playback Playback has started, moved on or stopped.
 * @property {import("./drafts.js").Address} draft The draft of this field has changed.
 * @property {{ sent: import("./drafts.js").Draft, saved: import("./drafts.js").Saved }} saved
 *   The server has stored a draft.
 * @property {string} compose This text is to be added to the next line.
 * @property {string} focus Focus the text of the turn with this id, or with "" the list of turns.
 * @property {void} added The person has added a turn at the end.
 * @property {void} script A script has been applied.
 */
const events = new EventTarget();

/**
 * Calls the listener with the detail of each event of this name.
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {(detail: Events[Name]) => unknown} listener
 */
export function on(name, listener) {
  events.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail));
}

/**
 * Calls an event's listeners at once, in the order in which they were added.
 * @template {keyof Events} Name
 * @param {Name} name
 * @param {Events[Name]} [detail]
 */
export function emit(name, detail) {
  events.dispatchEvent(new CustomEvent(name, { detail }));
}

/** Chooses who is next. With null, the studio chooses. @param {string | null} id */
export function pickSpeaker(id) {
  state.pickedSpeaker = id;
  emit("picked");
}

/** Switches to a conversation. It is empty until the server describes it. @param {string} id */
export function openConversation(id) {
  if (id === state.id) return;
  state.id = id;
  Object.assign(state, emptyConversation());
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
 * Applies changes from the server, unless they are applied already, or build on a revision that
 * hasn't arrived. A change comes both in a request's answer and as a pushed event, in either order.
 * @param {Changes} changes
 */
export function applyChanges(changes, { isPushed = false } = {}) {
  const isWholeConversation = isPushed && !changes.since;
  const isNew = changes.revision > state.revision || isWholeConversation;
  const baseRevision = Number.parseInt(changes.since, 10); // A cursor begins with its revision.
  const leavesGap = baseRevision > state.revision;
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
 * @template {ConversationRoute} R
 * @param {R} route
 * @param {Arguments<WithPrefix<R>>} args
 * @returns {Promise<AnswerOf<WithPrefix<R>>>}
 */
export async function request(route, ...args) {
  const [givenParameters, body] = args;
  const parameters = { conversation: state.id, ...givenParameters };
  const cursor = parameters.conversation === state.id ? state.cursor : "";
  const withPrefix = route.replace(" ", " /studio/conversations/{conversation}");
  const response = await send(
    /** @type {Route} */ (withPrefix),
    { cursor, ...parameters },
    { body },
  );
  const answer = await readJson(response);
  const changes = answer?.changes ?? answer; // An answer may hold changes, be them, or have none.
  if (changes?.cursor) applyChanges(changes);
  return answer;
}

/** @type {Promise<unknown>} */
let lastTask = Promise.resolve();

/**
 * Runs a task once all earlier ones have ended, so that each change builds on the last.
 * @template T
 * @param {() => Promise<T>} task
 */
export function runInOrder(task) {
  const result = lastTask.then(task);
  lastTask = result.catch(() => {}); // The task's own caller gets the error.
  return result;
}

/** Resolves when all edits that have been asked for so far have ended. */
export const editsFinished = () => runInOrder(async () => {});

/**
 * Makes a request once all earlier edits have ended. It goes to the conversation that is open now,
 * even if another has been opened by then.
 * @type {typeof request}
 */
export function edit(route, ...args) {
  args[0] = Object.assign({ conversation: state.id }, args[0]);
  return runInOrder(() => request(route, ...args));
}
