// A turn's menu, with all the actions that have no button in the turn's row.
import { withFollowUpQuestion } from "../common/actions.js";
import { download, fileUrl } from "./api.js";
import { menuItem, openMenu } from "./menu.js";
import { playFromTurn } from "./playback.js";
import { requestSpeech } from "./queue.js";
import {
  deleteTurns,
  exportTurns,
  inclusionItem,
  reassignmentItems,
  selectTurn,
} from "./selection.js";
import { chosenTake, edit, emit, runInOrder, state } from "./state.js";
import { trimmer, wordPicker } from "./turn-cuts.js";

const PEOPLE_COUNTS = [1, 2, 3, 4, 5, 6]; // the choices for how many people speak in a recording

/**
 * @typedef {import("./menu.js").MenuItems} MenuItems
 * @typedef {(view: TurnView, close: () => void) => HTMLElement} Tool Makes a panel below a turn.
 *
 * @typedef {object} MenuRow What the menu needs of its turn's row.
 * @property {() => void} editSpokenForm
 * @property {() => void} editSpeedAndLevel
 * @property {(tool: Tool) => void} openTool
 */

/** The menu of one turn, as that turn is when the menu opens. */
export class TurnMenu {
  #anchor;
  #view;
  #row;
  #turnId;
  #index;
  #isSpeech;
  #hasSeveralWords;
  /** The chosen take, if there is one. */
  #take;
  /** The chosen take's view, if that take is a recorded one. */
  #recorded;

  /**
   * @param {HTMLElement} anchor the button that opens the menu
   * @param {TurnView} view
   * @param {MenuRow} row
   */
  constructor(anchor, view, row) {
    const chosen = chosenTake(view);
    this.#anchor = anchor;
    this.#view = view;
    this.#row = row;
    this.#turnId = view.turn.id;
    this.#index = state.order.indexOf(view.turn.id);
    this.#isSpeech = view.turn.kind === "speech";
    this.#hasSeveralWords = this.#isSpeech && /\s/.test(view.text);
    this.#take = chosen?.take;
    this.#recorded = chosen?.take.generation ? undefined : chosen;
  }

  open() {
    const turn = this.#turnId;
    openMenu(this.#anchor, [
      menuItem("Play from here", () => playFromTurn(turn)),
      ...this.#retakeItems(),
      this.#isSpeech && this.#submenu("Split, join or trim…", this.#cutItems()),
      this.#reproduceItem(),
      ...this.#deliveryItems(),
      this.#submenu("Insert…", this.#insertItems()),
      this.#backToRecordingItem(),
      ...this.#moveItems(),
      this.#isSpeech && inclusionItem([turn], "context"),
      this.#view.turn.kind !== "direction" && inclusionItem([turn], "export"),
      this.#useAsVoiceItem(),
      menuItem("Select", () => selectTurn(turn)),
      this.#take && menuItem("Export this turn…", () => exportTurns([turn])),
      this.#downloadItem(),
      menuItem("Delete", () => deleteTurns([turn])),
    ]);
  }

  /** Makes an item that opens another menu. @param {string} label @param {MenuItems} items */
  #submenu(label, items) {
    return menuItem(label, () => openMenu(this.#anchor, items));
  }

  /**
   * Makes an item that lets the person pick one of the turn's words, once pending edits have ended.
   * @param {string} label
   * @param {string} question
   * @param {(wordIndex: number) => unknown} onPick
   */
  #wordPickerItem(label, question, onPick) {
    /** @type {Tool} */
    const tool = (view, close) => wordPicker(view, question, onPick, close);
    return menuItem(label, () => runInOrder(async () => this.#row.openTool(tool)));
  }

  /** Speaks again from a word on, keeping the sound before it. @param {number} word its index */
  #speakFromWord(word) {
    // If a recording's words have been edited, the studio asks what those edits mean.
    return withFollowUpQuestion(this.#anchor, (meaning) =>
      requestSpeech("POST /turns/{turn}/again", { turn: this.#turnId, word, meaning }),
    );
  }

  #retakeItems() {
    const turn = this.#turnId;
    const redoFromHere = () => requestSpeech("POST /turns/{turn}/redo", { turn });
    const items = [menuItem("Redo from here", redoFromHere)];
    if (this.#take?.generation) {
      const takeThree = () => requestSpeech("POST /turns/{turn}/again", { turn, takes: 3 });
      items.push(menuItem("Three more takes", takeThree));
    }
    if (this.#recorded) items.push(menuItem("Speak it anew", () => this.#speakFromWord(0)));
    if (this.#take && this.#hasSeveralWords) {
      const question = "From which word on is it to be spoken anew?";
      const redoFrom = (/** @type {number} */ word) => this.#speakFromWord(word);
      items.push(this.#wordPickerItem("Redo from a word", question, redoFrom));
    }
    return items;
  }

  /** Only a wholly generated take can be reproduced. `kept` counts samples from another take. */
  #reproduceItem() {
    const take = this.#take;
    if (!take?.generation || take.generation.kept) return null;
    return menuItem("Reproduce this take", () =>
      requestSpeech("POST /turns/{turn}/again", { turn: this.#turnId, like: take.id }),
    );
  }

  #cutItems() {
    const turn = this.#turnId;
    const recorded = this.#recorded;
    const items = [];
    if (this.#hasSeveralWords) {
      const question = "With which word does the new turn begin?";
      const split = (/** @type {number} */ word) =>
        edit("POST /turns/{turn}/split", { turn, word });
      items.push(this.#wordPickerItem("Split at a word", question, split));
    }
    if (this.#canJoinWithNext()) {
      const join = () => edit("POST /turns/{turn}/join", { turn });
      items.push(menuItem("Join with the next turn", join));
    }
    if (recorded) {
      const take = recorded.take.id;
      const openTrimmer = () => this.#row.openTool((_view, close) => trimmer(recorded, close));
      items.push(
        menuItem("Trim", openTrimmer),
        this.#submenu("Split the whole recording anew…", this.#peopleItems(take)),
        menuItem("Keep the recording whole", () => edit("POST /takes/{take}/whole", { take })),
      );
    }
    return items;
  }

  /** Tells whether the next turn is speech too, and both or neither are recorded. */
  #canJoinWithNext() {
    const next = state.turns.get(state.order[this.#index + 1]);
    if (next?.turn.kind !== "speech") return false;
    const isNextRecorded = chosenTake(next)?.take.generation === null;
    return isNextRecorded === Boolean(this.#recorded);
  }

  /** Makes the items that split a take's recording by speaker again. @param {string} take its id */
  #peopleItems(take) {
    // If the person has corrected the transcript, the studio asks before it replaces that.
    /** @param {number} [people] Without it, the studio detects their number. */
    const splitAmong = (people) =>
      withFollowUpQuestion(this.#anchor, (corrections) =>
        edit("POST /takes/{take}/people", { take, people, corrections }),
      );
    const items = [menuItem("As many people as are heard", () => splitAmong())];
    for (const people of PEOPLE_COUNTS) {
      const label = people === 1 ? "1 person" : `${people} people`;
      items.push(menuItem(label, () => splitAmong(people)));
    }
    return items;
  }

  /** Makes the items that change how a line is said, and by whom. */
  #deliveryItems() {
    if (!this.#isSpeech) return [];
    const otherSpeakers = reassignmentItems([this.#turnId], this.#view.turn.speaker);
    return [
      menuItem("Change how it is said", () => this.#row.editSpokenForm()),
      menuItem("Speed and level", () => this.#row.editSpeedAndLevel()),
      otherSpeakers.length > 0 && this.#submenu("Give to…", otherSpeakers),
    ];
  }

  #insertItems() {
    return [
      menuItem("A line above", () => this.#insert({ below: false })),
      menuItem("A line below", () => this.#insert({ below: true })),
      menuItem("A pause below", () => this.#insert({ below: true, kind: "pause" })),
      menuItem("A stage direction below", () => this.#insert({ below: true, kind: "direction" })),
    ];
  }

  /**
   * Inserts an empty turn beside this one, and gives it the focus.
   * @param {Omit<Schemas["BlankTurn"], "beside">} blankTurn
   */
  async #insert({ below, kind }) {
    await edit("POST /turns", {}, { beside: this.#turnId, below, kind });
    const index = state.order.indexOf(this.#turnId);
    emit("focus", state.order[below ? index + 1 : index - 1]);
  }

  /** A turn that has no chosen take may still have a recording, which was set aside. */
  #backToRecordingItem() {
    const setAside = this.#view.turn.recorded;
    if (this.#take || !setAside) return null;
    return menuItem("Go back to its recording", () =>
      edit("POST /takes/{take}/choose", { take: setAside }),
    );
  }

  #moveItems() {
    const moveBy = (/** @type {number} */ by) =>
      edit("POST /turns/{turn}/move", { turn: this.#turnId }, { by });
    return [
      this.#index > 0 && menuItem("Move up", () => moveBy(-1)),
      this.#index < state.order.length - 1 && menuItem("Move down", () => moveBy(1)),
    ];
  }

  #useAsVoiceItem() {
    const { speaker } = this.#view.turn;
    if (!speaker || !this.#recorded) return null;
    return menuItem("Make this their voice", () =>
      edit("PUT /speakers/{speaker}/voice", { speaker }, { turn: this.#turnId }),
    );
  }

  /** Makes the item that downloads the uploaded file from which the turn comes, if there is one. */
  #downloadItem() {
    const { original } = this.#view;
    if (!original) return null;
    const extension = original.file.split(".")[1];
    const downloadAs = (/** @type {string} */ name) =>
      download(fileUrl(original.file), `${name}.${extension}`);
    if (original.is_whole_turn) {
      return menuItem("Download the original", () => downloadAs(`turn ${this.#index + 1}`));
    }
    const label = "Download the uncut recording, with any removed parts";
    return menuItem(label, () => downloadAs("recording"));
  }
}
