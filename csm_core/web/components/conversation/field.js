// A field that is edited in place, and shows whether it is saved, saving, unsaved or in conflict.
import { make, redraw, setText } from "../common/dom.js";
import { drawOrphans, keysOnPage, offersFor, stateLabel } from "./draft-status.js";
import { commit, draftAt, keyOf, setDraft } from "./drafts.js";
import { on, state } from "./state.js";

const SAVED_MILLISECONDS = 3000; // how long "Saved" shows
/** @type {Map<string, Field>} The fields on the page, by the keys of their drafts. */
const fields = new Map();

function multilineControl() {
  return make("p", {
    className: "editable",
    contentEditable: "plaintext-only",
    role: "textbox",
    ariaMultiLine: "true",
  });
}

/** @param {import("./drafts.js").Draft} draft */
function describeProblem(draft) {
  const message = make("span", {}, draft.problem);
  return make("div", { className: "message", role: "alert" }, message, ...offersFor(draft));
}

/** One of a conversation's fields. What is typed in it is a draft until the server has saved it. */
export class Field {
  #address;
  #badge = make("span", "badge");
  #problem = make("div", "problem");
  #text = ""; // what is shown while there is no draft
  #stored = ""; // the value that the server holds
  #hadDraft = false; // whether it had a draft when it was last drawn

  /**
   * @param {FieldName} field
   * @param {string | null} target the id of its turn or speaker
   * @param {string} label
   * @param {HTMLInputElement} [input] the control, for a field of a single line
   */
  constructor(field, target, label, input) {
    this.#address = { conversation: state.id, field, target };
    this.control = input ?? multilineControl();
    this.control.ariaLabel = label;
    this.control.oninput = () => this.#updateDraft();
    this.control.onblur = () => this.#finishTyping();
    this.control.onkeydown = (event) => this.#handleKey(event);
    this.element = make("div", "field", this.control, this.#badge, this.#problem);
    fields.set(keyOf(this.#address), this);
    keysOnPage.add(keyOf(this.#address));
    // The draft may have been refused because its turn was deleted, and that turn is back now.
    if (draftAt(this.#address)?.stage === "refused") commit(this.#address);
  }

  /**
   * Shows the server's value. Pass `stored` too if `text` is only a stand-in for an empty value, as
   * a conversation's first words are for its title.
   */
  show(text = "", stored = text) {
    this.#text = text;
    this.#stored = stored;
    this.draw();
  }

  /** Takes the field off the page, and saves what was being typed in it. */
  dispose() {
    const key = keyOf(this.#address);
    if (fields.get(key) === this) {
      fields.delete(key);
      keysOnPage.delete(key);
    }
    this.#finishTyping();
    this.element.remove();
    if (draftAt(this.#address)) drawOrphans();
  }

  /** Tells whether the field has a draft or the focus, and so must stay on the page. */
  get isInUse() {
    return Boolean(draftAt(this.#address)) || document.activeElement === this.control;
  }

  draw() {
    const draft = draftAt(this.#address);
    // While the person types, the control is ahead of its draft, and the caret must stay.
    const isBeingTyped = draft && document.activeElement === this.control;
    if (!isBeingTyped) this.#fill(draft?.value ?? this.#text);
    if (draft || this.#hadDraft) this.#drawState(draft);
  }

  /** @param {import("./drafts.js").Draft | undefined} draft */
  #drawState(draft) {
    if (!this.#hadDraft) drawOrphans(); // The draft may have been shown as an orphan so far.
    this.#hadDraft = Boolean(draft);
    setText(this.#badge, draft ? stateLabel(draft) : "Saved");
    if (!draft) setTimeout(() => this.#hideSaved(), SAVED_MILLISECONDS);
    this.control.ariaInvalid = String(Boolean(draft?.problem));
    const dependencies = [draft?.stage === "conflict", draft?.problem, draft?.choices];
    redraw(this.#problem, dependencies, () => [draft?.problem && describeProblem(draft)]);
  }

  #hideSaved() {
    if (!this.#hadDraft) setText(this.#badge, "");
  }

  /** Sets the control's text. After a change the caret is at the end. @param {string} text */
  #fill(text) {
    const { control } = this;
    if (control instanceof HTMLInputElement) {
      if (control.value !== text) control.value = text;
    } else if (control.textContent !== text) {
      control.textContent = text;
      if (document.activeElement === control) {
        getSelection()?.collapse(control, control.childNodes.length);
      }
    }
  }

  #updateDraft() {
    const { control } = this;
    const draft = draftAt(this.#address);
    setDraft(this.#address, {
      value: control instanceof HTMLInputElement ? control.value : control.innerText,
      was: draft?.was ?? this.#stored,
      stage: draft?.stage === "conflict" ? "conflict" : "typing",
    });
  }

  /** Saves what was being typed, or drops the draft if it would change nothing. */
  #finishTyping() {
    const draft = draftAt(this.#address);
    if (draft?.stage !== "typing") return;
    const isStoreAsShown = draft.was === this.#stored && !draft.unanswered?.length;
    if (isStoreAsShown && draft.value.trim() === this.#text) setDraft(draft, null);
    else commit(draft);
  }

  /** Enter saves the field, and Esc puts it back. @param {KeyboardEvent} event */
  #handleKey(event) {
    const saves = event.key === "Enter" && !event.shiftKey;
    const putsBack = event.key === "Escape" && draftAt(this.#address);
    if (event.isComposing || !(saves || putsBack)) return;
    event.preventDefault();
    event.stopPropagation();
    if (saves) commit(this.#address);
    else setDraft(this.#address, null);
  }
}

export function setUpFields() {
  on("draft", (address) => fields.get(keyOf(address))?.draw());
}
