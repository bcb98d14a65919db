// Ties the widgets of forms.py to their drafts (unsaved edits). drafts.js does all the saving.
// A form's "scope" is the id of what its fields are about, such as a conversation or a voice.
//
// Gradio lets a script read and set a widget only inside an event. So one event, the sync, does
// both for all forms: it takes the person's edits, and then sets each widget to its draft, or to
// its stored value if it has no draft. Everything else only asks for a sync.
import { Refusal } from "./components/common/actions.js";
import { make, redraw } from "./components/common/dom.js";
import { keepSliderBoxesAsTyped, Widget } from "./components/common/internals.js";
import { tabStorage } from "./components/common/storage.js";
import { isSame } from "./components/common/values.js";
import { call } from "./components/conversation/api.js";
import {
  drawOrphans,
  keysOnPage,
  offersFor,
  stateLabel,
} from "./components/conversation/draft-status.js";
import { commit, draftAt, drafts, keyOf, setDraft } from "./components/conversation/drafts.js";
import { on, state } from "./components/conversation/state.js";

/**
 * @typedef {{ elementId: string, initial: unknown, isText: boolean }} FieldDescription
 * @typedef {object} FormDescription What `Form.connect` says about a form.
 * @property {string} name
 * @property {boolean} hasButton Whether only a button saves it.
 * @property {FieldDescription[]} fields
 * @property {unknown[]} options The initial value of each option (a widget that says how to save).
 * @typedef {import("./components/conversation/drafts.js").Draft} Draft
 */

/** @type {Map<string, Form>} */
const forms = new Map();
/** @type {Map<string, KeptValues>} One for each `keep_typed` call in forms.py, by name. */
const keptGroups = new Map();
/**
 * @type {Map<string, HTMLElement>} Where each field's state is drawn, by the field's element id.
 */
const statuses = new Map();
let isSyncRequested = false;

/** Starts a sync in a task of its own, so that nothing changes a widget while it runs. */
export function requestSync() {
  if (isSyncRequested || !state.id) return; // The conversation's "start" event asks again.
  isSyncRequested = true;
  setTimeout(() => {
    isSyncRequested = false;
    state.gradio.trigger("sync_forms");
  });
}

/** Widgets whose values are only kept in the browser, separately for each scope. */
class KeptValues {
  #name;
  #initial;
  #widgets;
  /** @type {string | undefined} It is unknown until the first sync. */
  scope;
  /** Counts the restorations of values. Each change fires the trigger that `keep_typed` returns. */
  restoreCount = 0;

  /** @param {string} name @param {unknown[]} initial */
  constructor(name, initial) {
    this.#name = name;
    this.#initial = initial;
    this.#widgets = initial.map((value) => new Widget(value, requestSync));
  }

  /** @returns {unknown[]} */
  get values() {
    return tabStorage.get(this.#keyFor(this.scope)) ?? this.#initial;
  }

  /** Keeps the values that have been edited, and tells whether any has. @param {unknown[]} shown */
  takeEdits(shown) {
    const edited = this.#widgets.map((widget, index) => widget.read(shown[index]));
    if (!edited.includes(true)) return false;
    const values = this.values.map((value, index) => (edited[index] ? shown[index] : value));
    const areInitial = values.every((value, index) => isSame(value, this.#initial[index]));
    tabStorage.set(this.#keyFor(this.scope), areInitial ? null : values);
    return true;
  }

  /** Returns the outputs that make the widgets show the kept values. */
  outputs() {
    const outputs = this.#widgets.map((widget, index) => widget.write(this.values[index]));
    if (outputs.some((output) => output !== undefined)) this.restoreCount++;
    return outputs;
  }

  /** @param {string} scope */
  forget(scope) {
    tabStorage.set(this.#keyFor(scope), null);
  }

  /** @param {string | undefined} scope */
  #keyFor(scope) {
    return `values ${this.#name} ${scope}`;
  }
}

/** One widget of a form, with its draft and its state. */
class FormField {
  #description;
  #widget;
  /** @type {unknown} The value that the store last reported. */
  stored;
  /** @type {unknown} The stored value that the widget's content is based on. */
  #seen;
  /** Whether the stored value is this person's own last write. */
  #isSaved = false;

  /** @param {string} form @param {number} index @param {FieldDescription} description */
  constructor(form, index, description) {
    this.#description = description;
    this.#widget = new Widget(description.initial, requestSync);
    this.address = { conversation: "", form, field: String(index), target: "" };
  }

  /** Switches to another scope, whose stored value isn't known yet. @param {string} scope */
  open(scope) {
    keysOnPage.delete(keyOf(this.address));
    this.address = { ...this.address, target: scope };
    keysOnPage.add(keyOf(this.address));
    this.stored = this.#description.initial;
    this.#seen = this.#description.initial;
    this.#isSaved = false;
  }

  /** Tells whether the focus is in the field, in a control that text is typed into. */
  get isBeingTyped() {
    const typedInto = `#${this.#description.elementId} :read-write`;
    return document.hasFocus() && Boolean(document.activeElement?.matches(typedInto));
  }

  /**
   * Makes a draft of the widget's value, if the person has edited it.
   * @param {unknown} shown
   * @param {boolean} isFirstSync Before the first sync, the widget doesn't show a draft from before
   *   a reload. So text typed by then is appended to that draft, and doesn't replace it.
   */
  takeEdit(shown, isFirstSync) {
    if (!this.#widget.read(shown)) return;
    const draft = draftAt(this.address);
    const isAddition = isFirstSync && draft && this.#description.isText;
    const value = isAddition ? `${draft.value}\n${shown}`.trim() : shown;
    const isChangedBack = draft && isSame(value, draft.was) && !draft.unanswered?.length;
    if (isChangedBack) setDraft(this.address, null);
    else this.edit({ value });
  }

  /**
   * Begins or changes the draft. That clears any refusal or question, but not a conflict.
   * @param {{ value?: unknown, options?: unknown[] }} changes
   */
  edit(changes) {
    const draft = draftAt(this.address);
    const base = draft ?? { value: this.#widget.value, was: this.#seen };
    setDraft(this.address, { ...base, ...changes });
    if (draft?.stage !== "conflict") {
      setDraft(this.address, { stage: "typing", problem: "", choices: {}, answer: undefined });
    }
    this.#isSaved = false;
  }

  /** @param {unknown} value as it is now stored */
  noteSaved(value) {
    this.stored = value;
    this.#seen = value;
    this.#isSaved = true;
  }

  /** Draws the field's state, and returns the output that makes the widget show its value. */
  output() {
    const draft = draftAt(this.address);
    if (!draft && !isSame(this.stored, this.#seen)) {
      this.#seen = this.stored;
      this.#isSaved = false;
    }
    const dependencies = [
      draft?.target,
      draft?.stage,
      draft?.problem,
      draft?.choices,
      this.#isSaved,
    ];
    redraw(statusOf(this.#description.elementId), dependencies, () => [this.#describeState(draft)]);
    return this.#widget.write(draft ? draft.value : this.stored);
  }

  /** @param {Draft | undefined} draft */
  #describeState(draft) {
    if (!draft) return this.#isSaved && make("p", { role: "status" }, "Saved");
    const words = draft.problem ? `${stateLabel(draft)}. ${draft.problem}` : stateLabel(draft);
    const needsThePerson = draft.stage === "refused" || draft.stage === "conflict";
    if (!needsThePerson) return make("p", { role: "status" }, words);
    return make("p", { role: "alert" }, make("span", {}, words), ...offersFor(draft));
  }
}

/** The fields of one `Form` of forms.py. */
class Form {
  #name;
  #options;
  /** @type {string | undefined} It is unknown until the first sync. */
  #scope;
  /** @type {(() => void)[]} Saves and discards to run in the next sync, once it has the edits. */
  #actions = [];
  #readCount = 0;
  #saveCount = 0;
  #notice = "";

  /** @param {FormDescription} description */
  constructor({ name, hasButton, fields, options }) {
    this.#name = name;
    this.#options = new KeptValues(`options ${name}`, options);
    this.hasButton = hasButton;
    this.fields = fields.map((field, index) => new FormField(name, index, field));
  }

  /**
   * Takes the person's edits, and returns the outputs for the widgets.
   * @param {string} scope @param {unknown[]} shown the fields' values, and then the options'
   */
  sync(scope, shown) {
    const isFirstSync = this.#scope === undefined;
    if (isFirstSync) this.#open(scope);
    // Edits come before a change of scope, since they belong to the scope that was on the screen.
    for (const [index, field] of this.fields.entries()) field.takeEdit(shown[index], isFirstSync);
    this.#takeOptions(shown.slice(this.fields.length));
    for (const action of this.#actions.splice(0)) action();
    if (scope !== this.#scope) this.#open(scope);
    if (!this.hasButton) this.#commitWhatIsLeft();
    const outputs = this.fields.map((field) => field.output());
    return [...outputs, ...this.#options.outputs(), this.#notice, this.#saveCount];
  }

  /** Reads the stored values. An answer is dropped if a newer read has begun meanwhile. */
  async refresh() {
    if (this.#scope === undefined) return;
    const ownCount = ++this.#readCount;
    try {
      const parameters = { form: this.#name, scope: this.#scope };
      const values = await call("GET /studio/forms/{form}", parameters);
      if (ownCount !== this.#readCount) return;
      for (const [index, field] of this.fields.entries()) field.stored = values[index];
      requestSync();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error; // status.js shows outages.
    }
  }

  /** Saves a field. A form with a button saves it even if unchanged. @param {FormField} field */
  save(field) {
    this.#afterEdits(() => {
      if (this.hasButton && !draftAt(field.address)) field.edit({ options: this.#options.values });
      commit(field.address);
    });
  }

  /** Drops a field's draft, so that it shows the stored value again. @param {FormField} field */
  putBack(field) {
    this.#afterEdits(() => setDraft(field.address, null));
  }

  /** @param {Draft} sent @param {import("./components/conversation/drafts.js").Saved} saved */
  noteSaved(sent, { value, notice = "" }) {
    const isFinished = !draftAt(sent); // Otherwise the person has typed on.
    if (isFinished) this.#options.forget(String(sent.target));
    if (sent.target !== this.#scope) return;
    this.fields[Number(sent.field)]?.noteSaved(value);
    this.refresh(); // A read that is under way may bring the value from before the write.
    if (!isFinished) return;
    this.#notice = notice;
    this.#saveCount++;
  }

  /** @param {() => void} action */
  #afterEdits(action) {
    this.#actions.push(action);
    requestSync();
  }

  /** @param {string} scope */
  #open(scope) {
    this.#scope = scope;
    this.#options.scope = scope;
    for (const field of this.fields) field.open(scope);
    drawOrphans();
    this.refresh();
  }

  /** Gives each draft the options as they now are. @param {unknown[]} shown */
  #takeOptions(shown) {
    this.#options.takeEdits(shown);
    const options = this.#options.values;
    for (const field of this.fields) {
      const draft = draftAt(field.address);
      if (draft && !isSame(draft.options ?? [], options)) field.edit({ options });
    }
  }

  /**
   * Saves this form's drafts, except the one being typed. That includes drafts from before a
   * reload, and those of other scopes.
   */
  #commitWhatIsLeft() {
    const focused = this.fields.find((field) => field.isBeingTyped);
    for (const draft of drafts()) {
      const isLeft = !focused || keyOf(draft) !== keyOf(focused.address);
      if (draft.form === this.#name && draft.stage === "typing" && isLeft) commit(draft);
    }
  }
}

/** @param {FormDescription} description */
function formFor(description) {
  const form = forms.get(description.name) ?? new Form(description);
  forms.set(description.name, form);
  return form;
}

/** @param {string} elementId */
function statusOf(elementId) {
  const status = statuses.get(elementId) ?? make("div");
  statuses.set(elementId, status);
  return status;
}

/**
 * In a field that saves itself, Enter saves a one-line input, and Esc discards the edit.
 * @param {KeyboardEvent} event
 */
function handleKey({ key, target, isComposing }) {
  if (isComposing) return;
  for (const form of forms.values()) {
    const field = form.fields.find(({ isBeingTyped }) => isBeingTyped);
    if (!field || form.hasButton) continue;
    if (key === "Escape") form.putBack(field);
    if (key === "Enter" && target instanceof HTMLInputElement) form.save(field);
  }
}

// forms.py calls the functions below from Gradio's events.

/**
 * Takes the edits in a form's widgets, and returns the outputs for those widgets.
 * @param {FormDescription} description @param {unknown} scope @param {unknown[]} shown
 */
export const syncForm = (description, scope, ...shown) =>
  formFor(description).sync(String(scope ?? ""), shown);

/**
 * Does the same for a group of `keep_typed`, which has no drafts and no stored values.
 * @param {string} name @param {unknown[]} initial @param {unknown} scope @param {unknown[]} shown
 */
export function syncKeptValues(name, initial, scope, ...shown) {
  const group = keptGroups.get(name) ?? new KeptValues(name, initial);
  keptGroups.set(name, group);
  const newScope = String(scope ?? "");
  group.scope ??= newScope;
  group.takeEdits(shown);
  group.scope = newScope;
  const outputs = group.outputs();
  return [...outputs, group.restoreCount];
}

/** Reads a form's stored values again. @param {FormDescription} description */
export const refresh = (description) => formFor(description).refresh();

/** Saves one of a form's fields. @param {FormDescription} description @param {number} index */
export function save(description, index) {
  const form = formFor(description);
  form.save(form.fields[index]);
}

/** Drops the drafts of all of a form's fields. @param {FormDescription} description */
export function discard(description) {
  const form = formFor(description);
  for (const field of form.fields) form.putBack(field);
}

/**
 * Puts a field's state into the element that Gradio has drawn for it.
 * @param {string} elementId @param {HTMLElement} element
 */
export const showStatus = (elementId, element) => element.replaceChildren(statusOf(elementId));

on("draft", (address) => {
  if (!address.form) return;
  if (!draftAt(address)) forms.get(address.form)?.refresh(); // With no draft, show what is stored.
  requestSync();
});
on("saved", ({ sent, saved }) => forms.get(sent.form ?? "")?.noteSaved(sent, saved));
addEventListener("focusout", ({ target }) => {
  if (target instanceof Element && target.closest(".column.field")) requestSync();
});
addEventListener("keydown", handleKey);
keepSliderBoxesAsTyped(".column.field");
