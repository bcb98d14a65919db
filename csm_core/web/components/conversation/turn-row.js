// One turn in the list. Its fields and buttons are made once, and only their contents change.
import { attempt, button } from "../common/actions.js";
import { make, redraw, setText } from "../common/dom.js";
import { colourBySpeaker, formatDuration, letters } from "./elements.js";
import { Field } from "./field.js";
import { pause, playing, playTurn } from "./playback.js";
import { requestSpeech } from "./queue.js";
import { selectedTurns, selectTurn } from "./selection.js";
import { SoundFields } from "./sound-fields.js";
import { chosenTake, speakerName, state } from "./state.js";
import { openTurnMenu } from "./turn-menu.js";
import { comparisonPanel, faultsNote, missingWordsNote, soundRow } from "./turn-takes.js";
import { seekToCaret } from "./words.js";

const SAMPLE_RATE = 24_000;
/** @type {Record<string, string>} */
const STALE = {
  text: "the words have changed",
  speaker: "the speaker has changed",
  voice: "the speaker's voice has changed",
  model: "the model has changed",
};

/** @param {TurnView} view */
export const newRow = (view) =>
  view.turn.kind === "speech" ? new SpeechRow(view) : new QuietRow(view);

class Row {
  number = 0;

  /** @param {TurnView} view */
  constructor(view) {
    this.view = view;
    this.tick = make("input", { type: "checkbox", ariaLabel: "Select this turn" });
    this.tick.onclick = ({ shiftKey }) => selectTurn(view.turn.id, this.tick.checked, shiftKey);
    this.more = button({ label: "More for this turn", icon: "more", className: "icon" }, () =>
      openTurnMenu(this.more, this.view, this),
    );
    this.element = make("li", `turn ${view.turn.kind}`, this.tick);
    this.element.dataset.place = "";
  }

  /** @param {TurnView} view */
  update(view) {
    this.view = view;
    this.tick.checked = selectedTurns.has(view.turn.id);
    this.element.classList.toggle("left-out", !view.turn.in_export);
  }

  overrule() {}
  adjustSound() {}
  /** @param {import("./turn-menu.js").Tool} _tool */
  open(_tool) {}
}

/** A pause, or a stage direction. */
class QuietRow extends Row {
  #unit = make("span");

  /** @param {TurnView} view */
  constructor(view) {
    super(view);
    const { id, kind } = view.turn;
    const isPause = kind === "pause";
    this.text = isPause
      ? new Field("pause", id, "Seconds of the pause", make("input"))
      : new Field("text", id, "Text of the turn");
    this.text.control.dataset.placeholder = "A stage direction";
    if (isPause) this.text.control.before("Pause for");
    if (isPause) this.text.control.after(this.#unit);
    if (isPause) this.text.control.title = "Seconds; or 1x, for as long as the line before it";
    this.element.append(this.text.element, this.more);
  }

  /** @param {TurnView} view */
  update(view) {
    super.update(view);
    const { kind, seconds, is_relative: isRelative, text } = view.turn;
    const length = `${Number(seconds.toPrecision(6))}${isRelative ? "x" : ""}`;
    this.text.show(kind === "pause" ? length : text);
    setText(this.#unit, isRelative ? "the line before" : "seconds");
  }

  dispose() {
    this.text.dispose();
  }
}

class SpeechRow extends Row {
  #name = make("b");
  #note = make("i");
  #facts = make("span", "facts");
  #stale = make("span", "warning");
  #sound = make("div", "sound");
  #notes = make("div", "notes");
  #tool = make("div", "tool");
  /** @type {Field | undefined} */ #spoken;
  /** @type {SoundFields | undefined} */ #soundFields;
  #closed = ""; // the last take of a comparison that has been closed

  /** @param {TurnView} view */
  constructor(view) {
    super(view);
    const turn = view.turn.id;
    const again = () => requestSpeech("POST /turns/{turn}/again", { turn });
    const playOrPause = () => (playing.key === turn ? pause() : playTurn(turn));
    this.lead = button({ label: "", icon: "play", className: "round" }, () =>
      this.view.turn.chosen ? playOrPause() : again(),
    );
    this.again = button({ label: "Again", icon: "again", className: "quiet" }, again);
    this.thrice = button({ label: "×3", className: "quiet thrice" }, () =>
      requestSpeech("POST /turns/{turn}/again", { turn, takes: 3 }),
    );
    this.thrice.ariaLabel = "×3: three more takes";
    this.thrice.title = "Three more takes at once. The checks choose the best.";
    this.compare = button({ label: "Compare", icon: "compare", className: "quiet compare" }, () =>
      requestSpeech("POST /turns/{turn}/compare", { turn }),
    );
    this.compare.title =
      "Hear what context does: one take with the conversation, and one with the voice alone";
    this.text = new Field("text", turn, "Text of the turn");
    const { control } = this.text;
    control.onclick = () => attempt(control, () => seekToCaret(turn, control));
    this.element.append(
      this.lead,
      make("div", "head", this.#name, this.#note, this.#facts, this.#stale, make("span", "heard")),
      make("div", "tools", this.compare, this.again, this.thrice, this.more),
      make("div", "body", this.text.element, this.#sound, this.#notes, this.#tool),
    );
  }

  /** @param {TurnView} view */
  update(view) {
    const { turn } = view;
    if (view.text !== this.view.text || turn.chosen !== this.view.turn.chosen)
      this.#tool.replaceChildren();
    super.update(view);
    const chosen = chosenTake(view);
    const isRecorded = Boolean(chosen && !chosen.take.generation);
    const heard = state.transcribing[turn.chosen ?? ""];
    colourBySpeaker(this.element, turn.speaker);
    this.lead.classList.toggle("hollow", !chosen);
    this.lead.dataset.icon = chosen ? "play" : "wave";
    this.lead.ariaLabel = this.lead.title = chosen ? "Play or pause this turn" : "Say this line";
    this.again.hidden = this.thrice.hidden = this.compare.hidden = !chosen || isRecorded;
    setText(this.#name, speakerName(turn.speaker));
    setText(this.#note, turn.note);
    const splitting =
      heard !== undefined && view.text ? ` · listening… ${Math.round(100 * heard)}%` : "";
    setText(this.#facts, facts(view, chosen) + splitting);
    setText(this.#stale, STALE[view.need] ? `Stale: ${STALE[view.need]}` : "");
    this.text.control.dataset.placeholder =
      heard === undefined
        ? isRecorded
          ? "Type what is said"
          : "Type the line"
        : `Listening…${heard ? ` ${Math.round(100 * heard)}%` : ""}`;
    this.text.show(view.text);
    redraw(this.#sound, [turn.chosen, view.takes.map(({ take }) => take.id)], () =>
      chosen ? soundRow(view, chosen) : [],
    );
    this.#updateSpoken();
    this.#updateSound();

    const last = view.takes.at(-1)?.take.id ?? "";
    const isCompared = view.is_compared && this.#closed !== last;
    const lacksWords = isRecorded && !view.text && heard === undefined;
    const close = () => {
      this.#closed = last;
      this.update(this.view);
    };
    redraw(
      this.#notes,
      [
        turn.chosen,
        isCompared && last,
        view.failure,
        lacksWords,
        chosen?.failed && chosen.take.pieces,
      ],
      () => [
        isCompared && comparisonPanel(view, close),
        view.failure &&
          make("div", { className: "note warning", role: "alert" }, `Not spoken: ${view.failure}`),
        lacksWords && chosen && missingWordsNote(chosen),
        chosen?.failed && faultsNote(chosen),
      ],
    );
  }

  overrule() {
    this.#updateSpoken(true);
    this.#spoken?.control.focus();
  }

  /** @param {import("./turn-menu.js").Tool} tool */
  open(tool) {
    const close = () => {
      this.#tool.replaceChildren();
      this.more.focus();
    };
    this.#tool.replaceChildren(tool(this.view, close));
    this.#tool.scrollIntoView({ block: "nearest" });
    /** @type {HTMLElement | null} */ (this.#tool.querySelector("input, button.word"))?.focus();
  }

  adjustSound() {
    this.#updateSound(true);
    this.#soundFields?.speed.control.focus();
  }

  #updateSound(isWanted = false) {
    const { turn } = this.view;
    if (isWanted || turn.speed !== 1 || turn.gain || this.#soundFields?.isInUse) {
      this.#soundFields ??= new SoundFields(turn.id, "this turn");
      if (!this.#soundFields.element.parentNode) this.#notes.before(this.#soundFields.element);
      this.#soundFields.show(turn);
    } else {
      this.#soundFields?.dispose();
      this.#soundFields = undefined;
    }
  }

  #updateSpoken(isWanted = false) {
    const { turn, text, to_say: toSay } = this.view;
    if (isWanted || turn.spoken || letters(toSay) !== letters(text) || this.#spoken?.isInUse) {
      this.#spoken ??= this.#addField(new Field("spoken", turn.id, "Said as"), "Said as");
      this.#spoken.show(toSay, turn.spoken);
    } else {
      this.#spoken?.dispose();
      this.#spoken = undefined;
    }
  }

  /** @param {Field} field @param {string} label */
  #addField(field, label) {
    field.element.classList.add("note");
    field.element.prepend(label);
    field.control.dataset.placeholder = "Type what is said";
    this.#notes.before(field.element);
    return field;
  }

  dispose() {
    for (const field of [this.text, this.#spoken, this.#soundFields]) field?.dispose();
  }
}

/** @param {TurnView} view @param {TakeView | undefined} chosen */
function facts({ turn, need }, chosen) {
  const { generation: made, excerpt } = chosen?.take ?? {};
  return [
    turn.line_id,
    chosen
      ? made
        ? made.kept
          ? "mixed: generated from a word on"
          : "generated"
        : "recorded"
      : "not spoken yet",
    excerpt && `the model hears the first ${formatDuration(excerpt.samples / SAMPLE_RATE)}`,
    made?.model === "practice" && "practice model",
    chosen?.take.interrupted && "interrupted",
    made?.alone && "with the voice alone",
    made && !need && chosen?.take.pieces.every(({ check }) => check && !check.faults) && "checked",
    need === "context" && "draft, to be spoken again after the line before it",
    need === "check" && "not checked yet",
    !turn.in_context && "left out of the context",
    !turn.in_export && "left out of the export",
  ]
    .filter(Boolean)
    .join(" · ");
}
