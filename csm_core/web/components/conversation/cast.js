// A card for each speaker: their name, their voice, and the three ways to give them one.
import { attempt, button, linkButton, onPress, showMessage } from "../common/actions.js";
import { make, redraw, setText } from "../common/dom.js";
import { call, fileUrl, voiceUrl } from "./api.js";
import { byId, colourBySpeaker } from "./elements.js";
import { Field } from "./field.js";
import { menuItem, openMenu } from "./menu.js";
import { playing, toggleFile } from "./playback.js";
import { SoundFields } from "./sound-fields.js";
import { edit, on, speakerById, speakerName, state, turnNumber } from "./state.js";
import { recordTurn, uploadTurns } from "./uploads.js";

const MAX_LISTED_NAMES = 4; // Beyond this, "Who plays ...?" gives a count instead of the names.

/** @type {Map<string, Card>} The cards on the page, by their speakers' ids. */
const cards = new Map();
/** Whether the cast has been opened. An empty conversation shows it in any case. */
let isOpen = false;
/** Whether a script has been applied whose speakers haven't been checked for voices yet. */
let hasNewScript = false;

/** Returns the audio that defines a speaker's voice, if any. @param {string | null} speakerId */
function referenceOf(speakerId) {
  return state.context?.references.find(({ speaker }) => speaker === speakerId);
}

/**
 * Tells whether a speaker has a chosen voice, one of the model's own, or one from their turns.
 * @param {string | null} speakerId
 */
export function hasVoice(speakerId) {
  const speaker = speakerById(speakerId);
  return Boolean(speaker?.voice || speaker?.own_voice || referenceOf(speakerId));
}

/**
 * Makes a button that plays and pauses a file.
 * @param {string} name as in "Hear ..."
 * @param {string} url
 */
export function playButton(name, url, className = "icon") {
  const element = button({ label: `Hear ${name}`, icon: "play", className }, () => toggleFile(url));
  element.dataset.plays = url;
  return element;
}

/** Shows the pause icon on the play buttons whose file is playing. */
function drawPlayButtons() {
  for (const element of byId("root").querySelectorAll("[data-plays]")) {
    const isPlaying = element.getAttribute("data-plays") === playing.key;
    element.setAttribute("data-icon", isPlaying ? "pause" : "play");
  }
}

/** @param {Schemas["Voice"]} voice @param {Schemas["LibraryVoice"][]} library */
function isInLibrary(voice, library) {
  // A voice that comes with the studio has no stored file, and is known by its name alone.
  return library.some(
    ({ name, audio }) => name === voice.name && (audio === null || audio === voice.audio),
  );
}

/** One speaker's card. */
class Card {
  #speakerId;
  #soundFields;
  #voiceRow = make("div", "row voice");
  #mergeButton = linkButton("Merge…", () => this.#openMergeMenu());
  #removeButton = button({ label: "Remove this speaker", icon: "close", className: "icon" }, () =>
    edit("DELETE /speakers/{speaker}", { speaker: this.#speakerId }),
  );
  /** @type {HTMLButtonElement} */
  #chooseButton = button({ label: "Choose a voice" }, () => this.#openVoiceMenu());

  /** @param {string} speakerId */
  constructor(speakerId) {
    this.#speakerId = speakerId;
    this.nameField = new Field("name", speakerId, "", make("input"));
    this.#soundFields = new SoundFields(speakerId, "");
    this.#mergeButton.title = "If two speakers are one person";

    const record = () => recordTurn(speakerId, this.#chooseButton, this.#prepareVoiceOffer());
    const upload = () => uploadTurns(speakerId, this.#chooseButton, this.#prepareVoiceOffer());
    const recordButton = button({ label: "Record", icon: "mic" }, record);
    const uploadButton = button({ label: "Upload", icon: "upload" }, upload);
    this.element = make(
      "div",
      { className: "card", role: "group" },
      make("div", "row top", this.nameField.element, this.#mergeButton, this.#removeButton),
      this.#voiceRow,
      make("div", "row ways", recordButton, uploadButton, this.#chooseButton),
      this.#soundFields.element,
    );
    this.element.dataset.place = ""; // Messages about the card's controls appear in the card.
  }

  /** @param {Schemas["Speaker"]} speaker @param {number} index in the cast */
  draw(speaker, index) {
    colourBySpeaker(this.element, this.#speakerId);
    this.nameField.control.ariaLabel = `Name of speaker ${index + 1}`;
    this.nameField.show(speaker.name);
    this.#soundFields.label(`speaker ${index + 1}`);
    this.#soundFields.show(speaker);
    this.element.ariaLabel = speaker.name;
    this.#mergeButton.hidden = state.speakers.length < 2 || !state.order.length;
    const isLast = index === state.speakers.length - 1;
    this.#removeButton.hidden = index === 0 || !isLast;
    this.#drawVoice(speaker);
  }

  dispose() {
    this.nameField.dispose();
    this.#soundFields.dispose();
    this.element.remove();
  }

  /** Says where the speaker's voice comes from. @param {Schemas["Speaker"]} speaker */
  #drawVoice({ name, voice, own_voice: ownVoice }) {
    const reference = referenceOf(this.#speakerId);
    const referenceNumber = turnNumber(reference?.turn ?? "");
    const turnAudio = referenceNumber ? reference?.audio : undefined;
    redraw(this.#voiceRow, [name, voice, ownVoice, turnAudio, referenceNumber], () => {
      if (ownVoice) return [this.#trainedIdInput(ownVoice.speaker_id)];
      const audio = voice ? voice.audio : turnAudio;
      if (!audio) return [make("span", "hint", "No voice yet: the model will make one up.")];
      const source = voice ? `Sounds like ${voice.name}` : `Sounds as in turn ${referenceNumber}`;
      return [playButton(name, fileUrl(audio)), source];
    });
  }

  /**
   * Returns a callback for when a new recording has become a turn. A recording becomes the voice of
   * a speaker who has none. If they had one, the callback offers to replace it with the recording.
   */
  #prepareVoiceOffer() {
    const hadVoice = hasVoice(this.#speakerId);
    const conversation = state.id;
    return () => {
      if (!hadVoice || conversation !== state.id) return;
      const turn = state.order.at(-1);
      const text = "It is a turn now, but they keep the voice that they had.";
      const offers = { "Make it their voice": () => this.#setVoice({ turn }) };
      showMessage(this.element, text, { offers, role: "note" });
    };
  }

  #openMergeMenu() {
    const speaker = this.#speakerId;
    const mergeInto = (/** @type {string} */ into) =>
      edit("POST /speakers/{speaker}/merge", { speaker }, { into });
    const others = state.speakers.filter(({ id }) => id !== speaker);
    const items = others.map(({ id, name }) => menuItem(`Into ${name}`, () => mergeInto(id)));
    openMenu(this.#mergeButton, items);
  }

  /** @param {Schemas["Casting"]} casting */
  #setVoice(casting) {
    return edit("PUT /speakers/{speaker}/voice", { speaker: this.#speakerId }, casting);
  }

  /**
   * Makes the input for the id under which a fine-tuned model has learnt this voice.
   * @param {number} trainedId
   */
  #trainedIdInput(trainedId) {
    const input = make("input", { value: String(trainedId), inputMode: "numeric" });
    const save = async () => {
      try {
        await this.#setVoice({ voice: `own:${input.value}` });
      } catch (error) {
        input.value = String(trainedId);
        throw error;
      }
    };
    input.onchange = () => attempt(input, save);
    return make("label", "own-id", "The model's own, trained as speaker id", input);
  }

  /**
   * Makes a menu item that sets a voice, with a button that plays its sample.
   * @param {string} label
   * @param {Schemas["Casting"]} casting
   * @param {string} sampleUrl
   */
  #voiceItem(label, casting, sampleUrl) {
    return menuItem(label, () => this.#setVoice(casting), playButton(label, sampleUrl));
  }

  async #openVoiceMenu() {
    const library = await call("GET /studio/voices");
    const items = library.map((voice) =>
      this.#voiceItem(voice.name, { voice: voice.name }, voiceUrl(voice)),
    );
    // A conversation keeps its own copies of voices, which the library may no longer have.
    for (const { id, name, voice } of state.speakers) {
      if (id === this.#speakerId || !voice || isInLibrary(voice, library)) continue;
      const label = `${voice.name}, as ${name} has it`;
      items.push(this.#voiceItem(label, { like: id }, fileUrl(voice.audio)));
    }
    const speaker = speakerById(this.#speakerId);
    if (speaker?.voice || speaker?.own_voice) {
      items.push(menuItem("The voice of their own turns", () => this.#setVoice({})));
    }
    if (!speaker?.own_voice) {
      const useOwnVoice = () => this.#setVoice({ voice: "own" });
      items.push(menuItem("The model's own (for fine-tunes)", useOwnVoice));
    }
    items.push(menuItem("Add a voice…", () => state.gradio.trigger("voices")));
    openMenu(this.#chooseButton, items);
  }
}

/** @param {Schemas["Speaker"][]} speakers */
function removeCardsExcept(speakers) {
  for (const [id, card] of cards) {
    if (speakers.some((speaker) => speaker.id === id)) continue;
    cards.delete(id);
    card.dispose();
  }
}

/** @param {Schemas["Speaker"][]} speakers */
function drawCards(speakers) {
  removeCardsExcept(speakers);
  const container = byId("cards");
  for (const [index, speaker] of speakers.entries()) {
    const card = cards.get(speaker.id) ?? new Card(speaker.id);
    cards.set(speaker.id, card);
    const occupant = container.children[index] ?? null;
    if (occupant !== card.element) container.insertBefore(card.element, occupant);
    card.draw(speaker, index);
  }
}

function draw() {
  const isEmpty = !state.order.length;
  const isVisible = isOpen || isEmpty;
  byId("cast").hidden = !isVisible;
  byId("cast-toggle").ariaExpanded = String(isOpen);
  byId("cast-toggle").hidden = isEmpty;
  byId("cast-done").hidden = isEmpty;
  drawCards(isVisible ? state.speakers : []);
}

/** @param {boolean} open @param {string} question to show above the cards */
function setOpen(open, question = "") {
  isOpen = open;
  setText(byId("cast-question"), question);
  draw();
}

/** Closes the cast, so that the turns get their room back when a line is spoken. */
export function closeCast() {
  if (isOpen) setOpen(false);
}

/** Lists the names of the speakers who have lines but no voice. */
function voicelessNames() {
  const lines = [...state.turns.values()].filter(({ turn }) => turn.kind === "speech");
  const speakerIds = new Set(lines.map(({ turn }) => turn.speaker));
  return [...speakerIds].filter((id) => !hasVoice(id)).map(speakerName);
}

/** Opens the cast with a question, if some speakers need voices. */
function askForVoices() {
  const names = voicelessNames();
  if (!names.length) return;
  const who =
    names.length > MAX_LISTED_NAMES
      ? `these ${names.length} speakers`
      : new Intl.ListFormat("en").format(names);
  setOpen(true, `Who plays ${who}? Give them a voice before you render.`);
}

/** Keeps the cast open if the first turn is a recording, since the others still need voices. */
function stayOpenAfterFirstRecording() {
  const hasJustGotTurns = !isOpen && cards.size > 0 && state.order.length > 0;
  if (!hasJustGotTurns) return;
  const firstTake = state.turns.get(state.order[0])?.takes[0]?.take;
  isOpen = firstTake?.generation === null;
}

async function addSpeaker() {
  await edit("POST /speakers");
  const newSpeaker = state.speakers.at(-1);
  if (newSpeaker) cards.get(newSpeaker.id)?.nameField.control.focus();
}

export function setUpCast() {
  onPress(byId("cast-toggle"), () => setOpen(!isOpen));
  onPress(byId("cast-done"), () => setOpen(false));
  onPress(byId("add-speaker"), addSpeaker);
  on("script", () => {
    hasNewScript = true;
  });
  on("open", () => {
    removeCardsExcept([]);
    setOpen(false);
  });
  on("change", () => {
    stayOpenAfterFirstRecording();
    draw();
  });
  on("context", () => {
    // Only the context says who has a voice from their own turns.
    if (hasNewScript) {
      hasNewScript = false;
      askForVoices();
    }
    draw();
  });
  on("playback", drawPlayButtons);
}
