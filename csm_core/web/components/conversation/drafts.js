// The one way in which a field is saved. Its value is a draft, kept here, until the server has it.
import { Refusal } from "../common/actions.js";
import { tabStorage } from "../common/storage.js";
import { isSame } from "../common/values.js";
import { call } from "./api.js";
import { connect, streamReady } from "./events.js";
import { startMeteredRound } from "./quota.js";
import { emit, on, request, runInOrder } from "./state.js";

const RETRY_MILLISECONDS = 1500;
const MAX_UNANSWERED = 8; // as in conversation/fields.py
/** A refusal with this key in its `choices` is a conflict. The key maps to the stored value. */
export const KEEP_MINE = "Keep mine";

/**
 * @typedef {object} Address Says which field a draft is for.
 * @property {string} conversation It is empty for the field of a form.
 * @property {string} [form] The name of a form of forms.py.
 * @property {string} field A conversation's field, "line" for a new line, or an index in the form.
 * @property {string | null} target The id of the field's turn or speaker, or the form's scope. A
 *   new line has the id that its turn will get, so that it can't arrive twice.
 *
 * @typedef {object} Content
 * @property {any} value
 * @property {any} was The server's value when the typing began. The server checks it for conflicts.
 * @property {any[]} [unanswered] Values sent without a response, which the server may have saved.
 * @property {"typing" | "waiting" | "refused" | "conflict"} stage
 * @property {string} [problem] Why it isn't saved yet.
 * @property {Record<string, any>} [choices] From its refusal: maps each button's label to the
 *   answer that it sends.
 * @property {string} [answer] The answer that the person has chosen among those.
 * @property {unknown[]} [options] The values of its form's options.
 * @property {string} [speaker] Who says a new line.
 *
 * @typedef {Address & Content} Draft
 * @typedef {{ value: any, notice?: string }} Saved The stored value, and a message to show.
 */

/** Returns the key under which a field's draft is stored. @param {Address} address */
export const keyOf = ({ conversation, form, field, target }) =>
  `draft ${form ?? conversation} ${field} ${target}`;

/** Returns a field's draft, if it has one. @param {Address} address @returns {Draft | undefined} */
export const draftAt = (address) => tabStorage.get(keyOf(address));

/** Lists the drafts in the order in which they were begun. @returns {Draft[]} */
export const drafts = () => tabStorage.valuesWithPrefix("draft ");

/**
 * Begins a draft or changes a part of it. With null, forgets the draft.
 * @param {Address} address @param {Partial<Content> | null} content
 */
export function setDraft({ conversation, form, field, target }, content) {
  const address = { conversation, form, field, target };
  tabStorage.set(keyOf(address), content && { ...address, ...draftAt(address), ...content });
  emit("draft", address);
}

/**
 * Sends a draft, when the person has finished typing or wants another try.
 * A conflict waits for their choice.
 * @param {Address} address
 */
export function commit(address) {
  const draft = draftAt(address);
  if (draft && draft.stage !== "conflict") {
    setDraft(address, { stage: "waiting", problem: "", choices: {} });
  }
  return flush();
}

/**
 * Ends a conflict by overwriting the other value, which the person has now been shown.
 * @param {Draft} draft
 */
export function keepMine(draft) {
  setDraft(draft, { stage: "typing", was: draft.choices?.[KEEP_MINE] });
  return commit(draft);
}

/**
 * Sends a draft again, with the answer to the question that refused it.
 * @param {Draft} draft @param {string} answer
 */
export function answerWith(draft, answer) {
  setDraft(draft, { answer });
  return commit(draft);
}

/** @param {Draft} draft @returns {Promise<Saved>} */
async function sendLine({ conversation, target, value, speaker }) {
  await streamReady();
  await request("POST /lines", { conversation }, { text: value, speaker, turn: String(target) });
  startMeteredRound();
  return { value };
}

/** @param {Draft} draft @returns {Promise<Saved>} */
function send(draft) {
  const { conversation, form, field, target, value, was, unanswered, options, answer } = draft;
  if (field === "line") return sendLine(draft);
  const write = { value, was, unanswered };
  if (form) {
    const parameters = { form, index: Number(field), scope: String(target) };
    return call("PUT /studio/forms/{form}/{index}", parameters, { ...write, options, answer });
  }
  const name = /** @type {FieldName} */ (field);
  return request("PUT /fields/{field}", { conversation, field: name }, { ...write, target });
}

/**
 * Adds a value to `unanswered` before it is sent, since the page may close before the response.
 * @param {Draft} sent
 */
function noteSending(sent) {
  const earlier = (sent.unanswered ?? []).filter((value) => !isSame(value, sent.value));
  setDraft(sent, { unanswered: [...earlier, sent.value].slice(-MAX_UNANSWERED) });
}

/**
 * Forgets a saved draft. If the person has typed more since, keeps it, based on the saved value.
 * @param {Draft} sent @param {Saved} saved
 */
function noteSaved(sent, saved) {
  const current = draftAt(sent);
  const isChanged = current && !isSame(current.value, sent.value);
  setDraft(sent, isChanged ? { was: saved.value, unanswered: [] } : null);
  emit("saved", { sent, saved });
}

/** Marks a draft as refused or in conflict. @param {Draft} sent @param {Refusal} refusal */
function noteRefused(sent, { message, choices }) {
  const current = draftAt(sent);
  if (!current) return;
  setDraft(sent, { unanswered: sent.unanswered }); // Undoes `noteSending`: it was answered.
  if (!isSame(current.value, sent.value)) return; // The refusal is about older words.
  const stage = KEEP_MINE in choices ? "conflict" : "refused";
  setDraft(sent, { stage, problem: message, choices, answer: undefined });
}

const isWaiting = (/** @type {Draft} */ draft) => draft.stage === "waiting";
const firstWaiting = () => drafts().find(isWaiting);
let retryTimer = 0;

/** Notes on each waiting draft that the studio can't be reached, and tries again soon. */
function waitForTheStudio() {
  for (const draft of drafts().filter(isWaiting)) {
    setDraft(draft, { problem: "It is saved when the studio is back." });
  }
  retryTimer = setTimeout(flush, RETRY_MILLISECONDS);
}

/** Sends the waiting drafts, one at a time, so that no write overtakes another. */
function flush() {
  return runInOrder(async () => {
    clearTimeout(retryTimer);
    for (let draft = firstWaiting(); draft; draft = firstWaiting()) {
      noteSending(draft);
      try {
        noteSaved(draft, await send(draft));
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        if (error.status === 401) connect(); // The stream of events then offers to log in.
        if (error.isOutage) {
          waitForTheStudio();
          return;
        }
        noteRefused(draft, error);
      }
    }
  });
}

export function setUpDrafts() {
  // Save what was still being typed when the previous page closed, as leaving the field would have.
  // Forms handle their own drafts, since a form may save only when its button is pressed.
  for (const draft of drafts()) {
    if (draft.stage === "typing" && !draft.form) setDraft(draft, { stage: "waiting" });
  }
  on("reconnected", flush);
  flush();
}
