// The open conversation as the server last described it, and the ways to change it.
import { answerOf, send } from "./api.js";

const unopened = () => ({
  revision: -1,
  cursor: "",
  title: "",
  name: "",
  /** @type {Schemas["Speaker"][]} */ speakers: [],
  /** @type {string[]} */ order: [],
  /** @type {Map<string, TurnView>} */ turns: new Map(),
  /** @type {Set<string>} the turns that want a take */ needy: new Set(),
  /** @type {Changes["undo"]} */ undo: null,
  /** @type {Changes["redo"]} */ redo: null,
  nextSpeaker: "",
  /** @type {string | null} who is next, if the person has chosen */ picked: null,
  /** @type {Schemas["NextContext"] | null} */ context: null,
  /** @type {Schemas["QueueStatus"] | null} */ queue: null,
  /** @type {Record<string, number>} */ transcribing: {},
  isDeleted: false,
});

export const state = {
  id: "",
  ...unopened(),
  isMetered: false,
  /** @type {Schemas["State"] | null} the last that the server sent */ status: null,
  /** @type {Schemas["Start"]} */ facts: /** @type {any} */ (null),
  /** @type {Gradio} */ gradio: /** @type {any} */ (null),
};

/** @param {string | null} id */
export const speakerOf = (id) => state.speakers.find((one) => one.id === id);
/** The id of the speaker who is next. */
export const speaker = () => speakerOf(state.picked)?.id ?? state.nextSpeaker;
/** @param {string | null} id */
export const nameOf = (id) => speakerOf(id)?.name ?? "";
/** @param {TurnView | undefined} view */
export const chosenTake = (view) => view?.takes.find(({ take }) => take.id === view.turn.chosen);

/**
 * @typedef {object} Events
 * @property {void} open another conversation
 * @property {string[] | null} change these turns, or perhaps all
 * @property {Schemas["State"]} status
 * @property {Schemas["Sound"]} sound
 * @property {import("../common/actions.js").Refusal} lost the connection
 * @property {void} found it again
 * @property {void} picked
 * @property {void} context
 * @property {void} playback
 * @property {string} draft of this key
 * @property {string} compose this text
 * @property {string} focus this turn's text
 * @property {void} added a turn of this person's, at the end
 * @property {void} script one has been applied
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
export const announce = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

/** @param {string | null} id of a speaker, or null for whoever the studio says */
export function pick(id) {
  state.picked = id;
  announce("picked");
}

/** @param {string} id */
export function open(id) {
  if (id === state.id) return;
  Object.assign(state, { id }, unopened());
  announce("open");
  announce("change", null);
}

/**
 * Answers and pushed events overtake each other, and either may bring a change first.
 * @param {Changes} changes
 */
export function apply(changes, { isPushed = false } = {}) {
  const isNews = changes.revision > state.revision || (isPushed && !changes.since);
  if (changes.id !== state.id || !isNews || Number.parseInt(changes.since, 10) > state.revision)
    return;
  for (const view of changes.turns) {
    state.turns.set(view.turn.id, view);
    state.needy[view.need ? "add" : "delete"](view.turn.id);
  }
  const { revision, cursor, title, name, undo, redo, order, speakers } = changes;
  Object.assign(state, {
    revision,
    cursor,
    title,
    name,
    undo,
    redo,
    nextSpeaker: changes.next_speaker,
  });
  if (speakers) state.speakers = speakers;
  if (order) {
    state.order = order;
    const present = new Set(order);
    for (const id of state.turns.keys()) {
      if (present.has(id)) continue;
      state.turns.delete(id);
      state.needy.delete(id);
    }
  }
  announce("change", order || speakers ? null : changes.turns.map(({ turn }) => turn.id));
}

/**
 * A route of the open conversation, or of the one that the parameters name.
 * @template {InnerRoute} R
 * @param {R} route @param {Arguments<Whole<R>>} given
 * @returns {Promise<AnswerOf<Whole<R>>>}
 */
export async function request(route, ...given) {
  const parameters = { conversation: state.id, ...given[0] };
  const cursor = parameters.conversation === state.id ? state.cursor : "";
  const whole = /** @type {Route} */ (route.replace(" ", " /studio/conversations/{conversation}"));
  const answer = await answerOf(await send(whole, { cursor, ...parameters }, given[1]));
  const changes = answer?.changes ?? answer;
  if (changes?.cursor) apply(changes);
  return answer;
}

/** @type {Promise<unknown>} */
let last = Promise.resolve();

/**
 * Changes go one after another, so that each builds on the one before.
 * @template T
 * @param {() => Promise<T>} work
 */
export function inTurn(work) {
  const result = last.then(work);
  last = result.catch(() => {}); // its caller gets the error
  return result;
}

/** @type {typeof request} */
export function edit(route, ...given) {
  given[0] = Object.assign({ conversation: state.id }, given[0]);
  return inTurn(() => request(route, ...given));
}
