// One turn in the list. Its fields and buttons are made once, and only their contents change.
import { attempt, button } from "../common/actions.js";
import { make, redraw, setLabel, setText } from "../common/dom.js";
import { formatNumber, haveSameLetters } from "../common/values.js";
import { colourBySpeaker } from "./elements.js";
import { Field } from "./field.js";
import { pause, playing, playTurn } from "./playback.js";
import { requestSpeech } from "./queue.js";
import { selectedTurns, selectTurn } from "./selection.js";
import { SoundFields } from "./sound-fields.js";
import { chosenTake, speakerName, state } from "./state.js";
import { TurnMenu } from "./turn-menu.js";
import {
  comparisonPanel,
  describeTurn,
  faultsNote,
  missingWordsNote,
  soundRow,
} from "./turn-takes.js";
import { seekToCaret } from "./words.js";

/** @type {Record<string, string>} Explains each value of `view.need` that means a stale take. */
const STALE_REASONS = {
  text: "the words have changed",
  speaker: "the speaker has changed",
  voice: "the speaker's voice has changed",
  model: "the model has changed",
};

/** Makes the row for a turn of any kind. It is empty until its `update`. @param {TurnView} view */
export function newRow(view) {
  return view.turn.kind === "speech" ? new SpeechRow(view) : new NonSpeechRow(view);
}

/** What all rows have: a number, a checkbox and a menu. */
class Row {
  #number = 0;
  #checkbox = make("input", { type: "checkbox", ariaLabel: "Select this turn" });

  /** @param {TurnView} view */
  constructor(view) {
    this.view = view;
    this.#checkbox.onclick = ({ shiftKey }) => {
      selectTurn(view.turn.id, { isSelected: this.#checkbox.checked, isRange: shiftKey });
    };
    const openMenu = () => new TurnMenu(this.menuButton, this.view, this).open();
    /** @type {HTMLButtonElement} */
    this.menuButton = button(
      { label: "More for this turn", icon: "more", className: "icon" },
      openMenu,
    );
    this.element = make("li", `turn ${view.turn.kind}`, this.#checkbox);
    this.element.dataset.place = ""; // Messages about this turn appear in its row.
  }

  /** @param {TurnView} view */
  update(view) {
    this.view = view;
    this.#checkbox.checked = selectedTurns.has(view.turn.id);
    this.element.classList.toggle("left-out", !view.turn.in_export);
  }

  /** @param {number} number the turn's place in the conversation, counted from 1 */
  setNumber(number) {
    if (number !== this.#number) this.element.dataset.number = String(number);
    this.#number = number;
  }

  // The menu calls these, and only a SpeechRow has anything to show for them.
  editSpokenForm() {}
  editSpeedAndLevel() {}
  /** @param {import("./turn-menu.js").Tool} _tool */
  openTool(_tool) {}
}

/** The row of a pause, or of a stage direction. */
class NonSpeechRow extends Row {
  #pauseUnit = make("span");

  /** @param {TurnView} view */
  constructor(view) {
    super(view);
    const { id, kind } = view.turn;
    const isPause = kind === "pause";
    this.field = isPause
      ? new Field("pause", id, "Seconds of the pause", make("input"))
      : new Field("text", id, "Text of the turn");
    const { control } = this.field;
    control.dataset.placeholder = "A stage direction";
    if (isPause) {
      control.before("Pause for");
      control.after(this.#pauseUnit);
      control.title = "Seconds; or 1x, for as long as the line before it";
    }
    this.element.append(this.field.element, this.menuButton);
  }

  /** @param {TurnView} view */
  update(view) {
    super.update(view);
    const { kind, seconds, is_relative: isRelative, text } = view.turn;
    const pauseLength = `${formatNumber(seconds)}${isRelative ? "x" : ""}`;
    this.field.show(kind === "pause" ? pauseLength : text);
    setText(this.#pauseUnit, isRelative ? "the line before" : "seconds");
  }

  dispose() {
    this.field.dispose();
  }
}

/** @param {number} fraction */
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/**
 * @typedef {object} TakeState What a SpeechRow needs to know about its turn's chosen take.
 * @property {TakeView | undefined} chosen
 * @property {boolean} isRecorded
 * @property {number | undefined} transcribed Progress from 0 to 1, if it is being transcribed.
 */

/** @param {TurnView} view @returns {TakeState} */
function takeStateOf(view) {
  const chosen = chosenTake(view);
  const isRecorded = Boolean(chosen && !chosen.take.generation);
  return { chosen, isRecorded, transcribed: state.transcribing[view.turn.chosen ?? ""] };
}

/** Returns what a line's field shows while it has no text. @param {TakeState} takeState */
function placeholderFor({ isRecorded, transcribed }) {
  if (transcribed === undefined) return isRecorded ? "Type what is said" : "Type the line";
  return transcribed ? `Listening… ${formatPercent(transcribed)}` : "Listening…";
}

/** The row of a line, whether that is recorded, generated or not spoken yet. */
class SpeechRow extends Row {
  #speakerName = make("b");
  #turnNote = make("i");
  #description = make("span", "facts");
  #staleWarning = make("span", "warning");
  #soundArea = make("div", "sound");
  #notesArea = make("div", "notes");
  #toolArea = make("div", "tool");
  #playButton = button({ label: "", icon: "play", className: "round" }, () => this.#playOrSpeak());
  /** The buttons that only a generated take has. */
  #retakeButtons = this.#makeRetakeButtons();
  /** @type {Field | undefined} */
  #spokenField;
  /** @type {SoundFields | undefined} */
  #soundFields;
  #closedComparison = ""; // Identifies the comparison that the person closed, by its last take.

  /** @param {TurnView} view */
  constructor(view) {
    super(view);
    const turn = view.turn.id;
    this.field = new Field("text", turn, "Text of the turn");
    const { control } = this.field;
    control.onclick = () => attempt(control, () => seekToCaret(turn, control));

    const labels = [this.#speakerName, this.#turnNote, this.#description, this.#staleWarning];
    const contextMark = make("span", "heard"); // CSS fills it while the turn is in the context.
    const areas = [this.#soundArea, this.#notesArea, this.#toolArea];
    this.element.append(
      this.#playButton,
      make("div", "head", ...labels, contextMark),
      make("div", "tools", ...this.#retakeButtons, this.menuButton),
      make("div", "body", this.field.element, ...areas),
    );
  }

  /** @param {TurnView} view */
  update(view) {
    const isToolOutdated =
      view.text !== this.view.text || view.turn.chosen !== this.view.turn.chosen;
    if (isToolOutdated) this.#toolArea.replaceChildren();
    super.update(view);

    const takeState = takeStateOf(view);
    colourBySpeaker(this.element, view.turn.speaker);
    this.#drawButtons(takeState);
    this.#drawHead(takeState);
    this.field.control.dataset.placeholder = placeholderFor(takeState);
    this.field.show(view.text);
    this.#drawSound(takeState);
    this.#drawSpokenField();
    this.#drawSoundFields();
    this.#drawNotes(takeState);
  }

  editSpokenForm() {
    this.#drawSpokenField({ isAskedFor: true });
    this.#spokenField?.control.focus();
  }

  editSpeedAndLevel() {
    this.#drawSoundFields({ isAskedFor: true });
    this.#soundFields?.speed.control.focus();
  }

  /** @param {import("./turn-menu.js").Tool} tool */
  openTool(tool) {
    const close = () => {
      this.#toolArea.replaceChildren();
      this.menuButton.focus();
    };
    this.#toolArea.replaceChildren(tool(this.view, close));
    this.#toolArea.scrollIntoView({ block: "nearest" });
    const firstControl = this.#toolArea.querySelector("input, button.word");
    if (firstControl instanceof HTMLElement) firstControl.focus();
  }

  dispose() {
    this.field.dispose();
    this.#spokenField?.dispose();
    this.#soundFields?.dispose();
  }

  async #playOrSpeak() {
    const { id: turn, chosen } = this.view.turn;
    if (!chosen) await requestSpeech("POST /turns/{turn}/again", { turn });
    else if (playing.key === turn) pause();
    else playTurn(turn);
  }

  #makeRetakeButtons() {
    const turn = this.view.turn.id;
    const compare = button({ label: "Compare", icon: "compare", className: "quiet compare" }, () =>
      requestSpeech("POST /turns/{turn}/compare", { turn }),
    );
    compare.title =
      "Hear what context does: one take with the conversation, and one with the voice alone";
    const again = button({ label: "Again", icon: "again", className: "quiet" }, () =>
      requestSpeech("POST /turns/{turn}/again", { turn }),
    );
    const threeMore = button({ label: "×3", className: "quiet thrice" }, () =>
      requestSpeech("POST /turns/{turn}/again", { turn, takes: 3 }),
    );
    threeMore.ariaLabel = "×3: three more takes";
    threeMore.title = "Three more takes at once. The checks choose the best.";
    return [compare, again, threeMore];
  }

  /** @param {TakeState} takeState */
  #drawButtons({ chosen, isRecorded }) {
    this.#playButton.classList.toggle("hollow", !chosen);
    this.#playButton.dataset.icon = chosen ? "play" : "wave";
    setLabel(this.#playButton, chosen ? "Play or pause this turn" : "Say this line");
    for (const element of this.#retakeButtons) element.hidden = !chosen || isRecorded;
  }

  /** @param {TakeState} takeState */
  #drawHead({ chosen, transcribed }) {
    const { turn, text, need } = this.view;
    setText(this.#speakerName, speakerName(turn.speaker));
    setText(this.#turnNote, turn.note);
    let description = describeTurn(this.view, chosen);
    // A turn without text shows this progress in its empty field instead.
    if (transcribed !== undefined && text) {
      description += ` · listening… ${formatPercent(transcribed)}`;
    }
    if (chosen?.language) description += ` · in ${chosen.language}, but CSM speaks English`;
    setText(this.#description, description);
    const staleReason = STALE_REASONS[need];
    setText(this.#staleWarning, staleReason ? `Stale: ${staleReason}` : "");
  }

  /** @param {TakeState} takeState */
  #drawSound({ chosen }) {
    const { view } = this;
    const takeIds = view.takes.map(({ take }) => take.id);
    redraw(this.#soundArea, [view.turn.chosen, takeIds], () =>
      chosen ? soundRow(view, chosen) : [],
    );
  }

  /** Draws a comparison, and whatever has gone wrong with the turn. @param {TakeState} takeState */
  #drawNotes({ chosen, isRecorded, transcribed }) {
    const { view } = this;
    const { failure } = view;
    const lastTakeId = view.takes.at(-1)?.take.id ?? "";
    const showsComparison = view.is_compared && this.#closedComparison !== lastTakeId;
    const lacksWords = isRecorded && !view.text && transcribed === undefined;
    const closeComparison = () => {
      this.#closedComparison = lastTakeId;
      this.update(this.view);
    };
    const dependencies = [
      view.turn.chosen,
      showsComparison && lastTakeId,
      failure,
      lacksWords,
      chosen?.failed && chosen.take.pieces,
    ];
    redraw(this.#notesArea, dependencies, () => [
      showsComparison && comparisonPanel(view, closeComparison),
      failure &&
        make("div", { className: "note warning", role: "alert" }, `Not spoken: ${failure}`),
      lacksWords && chosen && missingWordsNote(chosen),
      chosen?.failed && faultsNote(chosen),
    ]);
  }

  /**
   * Shows the spoken form (the words that the model is given) only if the person has overridden it,
   * its letters differ from the text's, it is being edited, or it is asked for.
   */
  #drawSpokenField({ isAskedFor = false } = {}) {
    const { turn, text, to_say: spokenForm } = this.view;
    const isSpecial = Boolean(turn.spoken) || !haveSameLetters(spokenForm, text);
    if (isAskedFor || isSpecial || this.#spokenField?.isInUse) {
      this.#spokenField ??= this.#addSpokenField();
      this.#spokenField.show(spokenForm, turn.spoken);
    } else {
      this.#spokenField?.dispose();
      this.#spokenField = undefined;
    }
  }

  #addSpokenField() {
    const field = new Field("spoken", this.view.turn.id, "Said as");
    field.element.classList.add("note");
    field.element.prepend("Said as");
    field.control.dataset.placeholder = "Type what is said";
    this.#notesArea.before(field.element);
    return field;
  }

  /** Shows the speed and the level only if one is changed, is being edited, or is asked for. */
  #drawSoundFields({ isAskedFor = false } = {}) {
    const { turn } = this.view;
    const isChanged = turn.speed !== 1 || turn.gain !== 0;
    if (isAskedFor || isChanged || this.#soundFields?.isInUse) {
      this.#soundFields ??= new SoundFields(turn.id, "this turn");
      if (!this.#soundFields.element.parentNode) this.#notesArea.before(this.#soundFields.element);
      this.#soundFields.show(turn);
    } else {
      this.#soundFields?.dispose();
      this.#soundFields = undefined;
    }
  }
}
