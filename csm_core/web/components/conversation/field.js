// A field that is edited in place, and shows whether it is saved, saving, unsaved or in conflict.
import { button } from "../common/actions.js";
import { make, redraw, setText } from "../common/dom.js";
import { commit, draftAt, drafts, keepMine, keyOf, setDraft } from "./drafts.js";
import { part } from "./parts.js";
import { announce, on, state } from "./state.js";

const SAVED_MILLISECONDS = 3000;
/** @type {Map<string, Field>} those on the page, by their draft's key */
const fields = new Map();

export class Field {
  #address;
  #badge = make("span", "badge");
  #problem = make("div", "problem");
  #text = "";
  #stored = "";
  #hadDraft = false;

  /**
   * @param {import("./drafts.js").Address["field"]} field @param {string | null} target
   * @param {string} label @param {HTMLInputElement} [input] for a single line
   */
  constructor(field, target, label, input) {
    this.#address = { conversation: state.id, field, target };
    this.control =
      input ??
      make("p", {
        className: "editable",
        contentEditable: "plaintext-only",
        role: "textbox",
        ariaMultiLine: "true",
      });
    this.control.ariaLabel = label;
    this.element = make("div", "field", this.control, this.#badge, this.#problem);
    this.control.oninput = () => {
      const { was = this.#stored, stage } = draftAt(this.#address) ?? {};
      setDraft(this.#address, {
        value: this.#typed(),
        was,
        ...(stage !== "conflict" && { stage: "typing" }),
      });
    };
    this.control.onblur = () => this.#leave();
    this.control.onkeydown = (event) => this.#key(event);
    fields.set(keyOf(this.#address), this);
    if (draftAt(this.#address)?.stage === "refused") commit(this.#address); // its turn may be back
  }

  /** What the server has. `stored` differs where the text stands in for none. */
  show(text = "", stored = text) {
    [this.#text, this.#stored] = [text, stored];
    this.draw();
  }

  dispose() {
    if (fields.get(keyOf(this.#address)) === this) fields.delete(keyOf(this.#address));
    this.#leave();
    this.element.remove();
    if (draftAt(this.#address)) drawStrays();
  }

  get isInUse() {
    return Boolean(draftAt(this.#address)) || document.activeElement === this.control;
  }

  draw() {
    const draft = draftAt(this.#address);
    const value = draft?.value ?? this.#text;
    // While it is typed in, the control is ahead of its draft, and the caret must stay.
    if (!(draft && document.activeElement === this.control)) this.#fill(value);
    if (!draft && !this.#hadDraft) return;
    if (!this.#hadDraft) drawStrays();
    this.#hadDraft = Boolean(draft);
    const isSaving = draft?.stage === "waiting" && !draft.problem;
    const word = !draft
      ? "Saved"
      : draft.stage === "conflict"
        ? "In conflict"
        : isSaving
          ? "Saving…"
          : "Unsaved";
    setText(this.#badge, word);
    if (!draft) setTimeout(() => this.#hadDraft || setText(this.#badge, ""), SAVED_MILLISECONDS);
    this.control.ariaInvalid = String(Boolean(draft?.problem));
    redraw(this.#problem, [draft?.stage === "conflict", draft?.problem, draft?.theirs], () =>
      draft?.problem ? [this.#explain(draft)] : [],
    );
  }

  /** @param {import("./drafts.js").Draft} draft */
  #explain(draft) {
    const putBack = () => setDraft(draft, null);
    const offers =
      draft.stage === "conflict"
        ? [
            button("link", "", "Keep mine", () => keepMine(draft)),
            button("link", "", "Use theirs", putBack),
          ]
        : [
            button("link", "", "Try again", () => commit(draft)),
            button("link", "", "Put it back", putBack),
          ];
    return make(
      "div",
      { className: "message", role: "alert" },
      make("span", {}, draft.problem),
      ...offers,
    );
  }

  /** @param {string} text */
  #fill(text) {
    const { control } = this;
    if (control instanceof HTMLInputElement) {
      if (control.value !== text) control.value = text;
    } else if (control.textContent !== text) {
      control.textContent = text;
      if (document.activeElement === control)
        getSelection()?.collapse(control, control.childNodes.length);
    }
  }

  #typed() {
    return this.control instanceof HTMLInputElement ? this.control.value : this.control.innerText;
  }

  #leave() {
    const draft = draftAt(this.#address);
    if (draft?.stage !== "typing") return;
    if (draft.value.trim() === this.#text && draft.was === this.#stored) setDraft(draft, null);
    else commit(draft);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const isEnter = event.key === "Enter" && !event.shiftKey;
    if (event.isComposing || !(isEnter || (event.key === "Escape" && draftAt(this.#address))))
      return;
    event.preventDefault();
    event.stopPropagation();
    if (isEnter) commit(this.#address);
    else setDraft(this.#address, null);
  }
}

/**
 * Drafts that have met a problem and have no field here: new lines, or those of turns that are
 * gone.
 */
function drawStrays() {
  const strays = drafts().filter((draft) => draft.problem && !fields.has(keyOf(draft)));
  redraw(part("strays"), strays, () =>
    strays.map((draft) => {
      const discard = () => setDraft(draft, null);
      const move = () => {
        announce("compose", draft.value);
        discard();
      };
      const retry =
        draft.stage === "conflict"
          ? button("link", "", "Keep mine", () => keepMine(draft))
          : button("link", "", "Try again", () => commit(draft));
      const offers = [
        retry,
        button("link", "", "Move it to the next line", move),
        button("link", "", "Discard", discard),
      ];
      return make(
        "div",
        { className: "message", role: "alert" },
        make("span", {}, make("q", {}, draft.value), ` is unsaved. ${draft.problem}`),
        ...(["typing", "waiting"].includes(draft.stage) ? [] : offers),
      );
    }),
  );
}

export function setUpFields() {
  on("draft", (key) => {
    fields.get(key)?.draw();
    drawStrays();
  });
  drawStrays();
}
