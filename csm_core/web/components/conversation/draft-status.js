// Shows the status of a draft (an unsaved value, see drafts.js) and the buttons that resolve it:
// at its field, or below the conversation if the field isn't on the page.
import { linkButton } from "../common/actions.js";
import { make, redraw } from "../common/dom.js";
import { answerWith, commit, drafts, KEEP_MINE, keepMine, keyOf, setDraft } from "./drafts.js";
import { byId } from "./elements.js";
import { emit, on } from "./state.js";

/** @typedef {import("./drafts.js").Draft} Draft */

const QUOTED_CHARACTERS = 80;
/** The keys of the drafts whose fields are on the page. Any other draft is an orphan. */
export const keysOnPage = new Set();

/** Returns the words for a draft's state, as docs/studio.md lists them. @param {Draft} draft */
export function stateLabel({ stage, problem }) {
  if (stage === "conflict") return "In conflict";
  return stage === "waiting" && !problem ? "Saving…" : "Unsaved";
}

/** Makes the buttons that send a refused draft again. @param {Draft} draft */
function offersToSave(draft) {
  if (draft.stage === "conflict") return [linkButton(KEEP_MINE, () => keepMine(draft))];
  const choices = Object.entries(draft.choices ?? {});
  if (!choices.length) return [linkButton("Try again", () => commit(draft))];
  return choices.map(([label, answer]) => linkButton(label, () => answerWith(draft, answer)));
}

/** Makes the buttons for a field whose draft has met a problem. @param {Draft} draft */
export function offersFor(draft) {
  const label = draft.stage === "conflict" ? "Use theirs" : "Put it back";
  return [...offersToSave(draft), linkButton(label, () => setDraft(draft, null))];
}

/** Makes the buttons for a draft whose field isn't on the page. @param {Draft} draft */
function offersForOrphan(draft) {
  if (draft.stage === "typing" || draft.stage === "waiting") return [];
  const discard = () => setDraft(draft, null);
  // A form's value isn't a line, so it can't be moved to the composer.
  if (draft.form) return [...offersToSave(draft), linkButton("Discard", discard)];
  const move = () => {
    emit("compose", draft.value);
    discard();
  };
  return [
    ...offersToSave(draft),
    linkButton("Move it to the next line", move),
    linkButton("Discard", discard),
  ];
}

/** @param {Draft} draft */
function describeOrphan(draft) {
  const words = String(draft.value);
  // A form's value may be a whole script, and its own field still has all of it.
  const isShortened = draft.form && words.length > QUOTED_CHARACTERS;
  const quote = make("q", {}, isShortened ? `${words.slice(0, QUOTED_CHARACTERS)}…` : words);
  const message = make("span", {}, quote, ` is unsaved. ${draft.problem}`);
  return make("div", { className: "message", role: "alert" }, message, ...offersForOrphan(draft));
}

/** Shows the orphans that have met a problem, such as new lines and the words of deleted turns. */
export function drawOrphans() {
  const orphans = drafts().filter((draft) => draft.problem && !keysOnPage.has(keyOf(draft)));
  redraw(byId("orphans"), orphans, () => orphans.map(describeOrphan));
}

export function setUpOrphans() {
  on("draft", drawOrphans);
  drawOrphans();
}
