// The browser's half of forms.py: it keeps what was typed until the server has it.
import { randomId } from "./components/common/dom.js";
import { kept } from "./components/common/kept.js";

/**
 * @typedef {{ shown: unknown, stored: unknown, isSaved?: boolean }} Seen a field, when last in step with the store
 * @typedef {{ name: string, hasButton: boolean, initial: unknown[] }} Form
 * @typedef {{ id: string, scope?: string, seen: Seen[], finished: unknown[], answer?: string, gone?: { values: unknown[], until: number } }} Memory
 * @typedef {{ scope: string, saved: [number, Seen][], replaced: [number, unknown, unknown][] }} Answer
 */

/** @type {Map<string, Memory>} */
const memories = new Map();
const UNCHANGED = { __type__: "update" };

/** @param {string} text */
const note = (text) => `<p role="status">${text}</p>`;

/** @param {Form} form @returns {Memory} */
function memoryOf({ name, initial }) {
  const memory = memories.get(name) ?? {
    id: randomId(6),
    seen: initial.map((shown) => ({ shown, stored: shown })),
    finished: [],
  };
  memories.set(name, memory);
  return memory;
}

/**
 * Gradio may have read the fields just before `follow` changed them, and an old value would look typed.
 * @param {Form} form @param {unknown[]} values
 */
function current(form, values) {
  const { seen, gone } = memoryOf(form);
  if (!gone || gone.until < Date.now()) return values;
  return values.map((value, index) => (value === gone.values[index] ? seen[index].shown : value));
}

/**
 * What a text box holds now: an event's inputs were read before this module had come.
 * @param {Form} form @param {number} index
 */
function textIn({ name }, index) {
  const box = document.querySelector(`#field-${name}-${index} [data-testid=textbox]`);
  return box && "value" in box ? box.value : undefined;
}

/**
 * Keeps a draft while any field is unsaved, and returns which are.
 * @param {Form} form
 * @param {unknown[]} given
 */
function keep(form, given) {
  const values = current(form, given);
  const { id, scope, seen } = memoryOf(form);
  const unsaved = seen.map(({ shown }, index) => shown !== values[index]);
  if (scope !== undefined)
    kept.set(`form ${form.name} ${scope}`, unsaved.includes(true) && { id, seen, values });
  return unsaved;
}

/**
 * On a new page, or for another scope, the fields get its draft.
 * @param {Form} form
 * @param {string} scope
 * @param {unknown[]} values
 */
export function restore(form, scope, ...values) {
  scope ??= "";
  const before = memoryOf(form).scope;
  const draft = kept.get(`form ${form.name} ${scope}`);
  if (before === scope || (before === undefined && !draft)) {
    memoryOf(form).scope = scope; // the person may have typed already
    return [...values, ...values].map(() => UNCHANGED);
  }
  memories.delete(form.name);
  Object.assign(memoryOf(form), { scope }, draft && { id: draft.id, seen: draft.seen });
  const restored = form.initial.map((initial, index) => {
    const value = draft ? draft.values[index] : initial;
    const typed = before === undefined ? textIn(form, index) : initial;
    return typed === undefined || typed === initial ? value : `${value}\n${typed}`.trim();
  });
  return [...restored, ...keep(form, restored).map((is) => (is ? note("Unsaved") : ""))];
}

/** @param {Form} form @param {number} index @param {unknown[]} values */
export function type(form, index, ...values) {
  const unasked = { ...UNCHANGED, visible: false }; // any question was about other words
  if (!keep(form, values)[index]) return ["", unasked];
  return memoryOf(form).finished[index] === values[index]
    ? [UNCHANGED, UNCHANGED]
    : [note("Unsaved"), unasked];
}

/** @param {Form} form @param {number} index @param {unknown[]} values */
export function commit(form, index, ...values) {
  memoryOf(form).finished[index] = values[index];
  return keep(form, values)[index] ? note("Saving…") : UNCHANGED;
}

/**
 * Notes what has been saved, once.
 * @param {Form} form
 * @param {string} text
 * @returns {Answer | null}
 */
function read(form, text) {
  const [memory, answer] = [memoryOf(form), JSON.parse(text || "null")];
  if (!answer || answer.scope !== memory.scope) return null;
  for (const [index, seen] of memory.answer === text ? [] : answer.saved) {
    memory.seen[index] = seen;
    if (seen.isSaved && memory.finished[index] === seen.shown) memory.finished[index] = undefined;
  }
  memory.answer = text;
  return answer;
}

/**
 * The inputs of the event that saves.
 * @param {Form} form
 * @param {string} answer the last one
 * @param {unknown[]} inputs
 */
export function gather(form, answer, ...inputs) {
  read(form, answer);
  const memory = memoryOf(form);
  const values = current(form, inputs.slice(0, memory.seen.length));
  const isTyping = document.activeElement?.matches(".column.field :is(input, textarea)");
  if (!form.hasButton && !isTyping) memory.finished = values;
  const finished = values.map((value, index) => memory.finished[index] === value);
  const sentAt = performance.timeOrigin + performance.now();
  const { id, scope = "", seen } = memory;
  return [
    JSON.stringify({ id, scope, seen, finished, sentAt }),
    ...values,
    ...inputs.slice(values.length),
  ];
}

/**
 * Shows the store's values, but not over what has been typed meanwhile, which is still unsaved.
 * @param {Form} form
 * @param {string} answer
 * @param {unknown[]} values
 */
export function follow(form, answer, ...values) {
  /** @type {unknown[]} */
  const updates = values.map(() => UNCHANGED);
  /** @type {unknown[]} */
  const gone = [];
  for (const [index, sent, stored] of read(form, answer)?.replaced ?? []) {
    if (values[index] !== sent) continue;
    memoryOf(form).gone = { values: gone, until: Date.now() + 200 };
    gone[index] = sent;
    updates[index] = values[index] = stored;
    memoryOf(form).seen[index] = { shown: stored, stored };
    memoryOf(form).finished[index] = undefined;
  }
  const { finished } = memoryOf(form);
  const states = keep(form, values).map((is, index) =>
    is && finished[index] !== values[index] ? note("Unsaved") : UNCHANGED,
  );
  return [...updates, ...states];
}

/** @param {Form} form @param {unknown[]} values */
export function fail(form, ...values) {
  const { finished } = memoryOf(form);
  const waiting = note("Unsaved. It is saved when the studio is back.");
  return keep(form, values).map((is, index) =>
    is && finished[index] === values[index] ? waiting : UNCHANGED,
  );
}

/** @param {string} name @param {unknown[]} values */
export function keepValues(name, ...values) {
  kept.set(`values ${name}`, values.some(Boolean) ? values : null);
}

/** @param {string} name @param {unknown[]} values */
export const restoreValues = (name, ...values) => kept.get(`values ${name}`) ?? values;
