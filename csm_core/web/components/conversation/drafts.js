// The one way in which typed text is saved. It is a draft, kept here, until the server has it.
import { Refusal } from "../common/actions.js";
import { kept } from "../common/kept.js";
import { connect, listening } from "./events.js";
import { announce, inTurn, on, request, state } from "./state.js";

const RETRY_MILLISECONDS = 1500;

/**
 * @typedef {object} Address
 * @property {string} conversation
 * @property {ParametersOf<Whole<"PUT /fields/{field}">>["field"] | "line"} field
 * @property {string | null} target for a new line, its turn's id, so that it can't arrive twice
 *
 * @typedef {object} Content
 * @property {string} value
 * @property {string} was what the field held when the typing began
 * @property {"typing" | "waiting" | "refused" | "conflict"} stage
 * @property {string} [problem]
 * @property {string} [theirs] in a conflict
 * @property {string} [speaker] of a new line
 *
 * @typedef {Address & Content} Draft
 */

/** @param {Address} address */
export const keyOf = ({ conversation, field, target }) =>
  `draft ${conversation} ${field} ${target}`;
/** @param {Address} address @returns {Draft | undefined} */
export const draftAt = (address) => kept.get(keyOf(address));
/** In the order in which they were begun. @returns {Draft[]} */
export const drafts = () => kept.under("draft ");

/** @param {Address} address @param {Partial<Content> | null} content null to let it go */
export function setDraft({ conversation, field, target }, content) {
  const address = { conversation, field, target };
  kept.set(keyOf(address), content && { ...address, ...draftAt(address), ...content });
  announce("draft", keyOf(address));
}

/** The person has finished typing, or wants another try. @param {Address} address */
export function commit(address) {
  const draft = draftAt(address);
  if (draft && draft.stage !== "conflict") setDraft(address, { stage: "waiting", problem: "" });
  return flush();
}

/** @param {Draft} draft */
export function keepMine(draft) {
  setDraft(draft, { stage: "typing", was: draft.theirs });
  return commit(draft);
}

/** Returns what the store now holds. @param {Draft} draft */
async function send({ conversation, field, target, value, was, speaker }) {
  if (field !== "line") {
    return (await request("PUT /fields/{field}", { conversation, field }, { target, value, was }))
      .value;
  }
  await listening();
  await request("POST /lines", { conversation }, { text: value, speaker, turn: String(target) });
  lendQuota();
  return value;
}

/** On ZeroGPU, lines are spoken inside a Gradio event, which carries the visitor's quota. */
export function lendQuota() {
  if (state.isMetered) state.gradio.trigger("work");
}

const nextWaiting = () => drafts().find(({ stage }) => stage === "waiting");
let retry = 0;

function flush() {
  return inTurn(async () => {
    clearTimeout(retry);
    for (let draft = nextWaiting(); draft; draft = nextWaiting()) {
      try {
        const stored = await send(draft);
        const now = draftAt(draft);
        if (now) setDraft(draft, now.value === draft.value ? null : { was: stored });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        if (error.status === 401) connect(); // which then offers to log in
        if (error.isOutage) return waitForTheStudio();
        const [theirs] = Object.values(error.choices);
        const stage = theirs === undefined ? "refused" : "conflict";
        if (draftAt(draft)) setDraft(draft, { stage, problem: error.message, theirs });
      }
    }
  });
}

function waitForTheStudio() {
  for (const draft of drafts().filter(({ stage }) => stage === "waiting")) {
    setDraft(draft, { problem: "It is saved when the studio is back." });
  }
  retry = setTimeout(flush, RETRY_MILLISECONDS);
}

export function setUpDrafts() {
  // What was being typed when the last page went is saved now, as leaving its field would have.
  for (const draft of drafts()) if (draft.stage === "typing") setDraft(draft, { stage: "waiting" });
  on("found", flush);
  flush();
}
