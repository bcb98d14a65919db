// A card for each speaker: their name, their voice, and the three ways to give them one.
import { attempt, button, linkButton, onPress, showMessage } from "../common/actions.js";
import { make, redraw, setText } from "../common/dom.js";
import { call, fileUrl, voiceUrl } from "./api.js";
import { byId, colourBySpeaker } from "./elements.js";
import { Field } from "./field.js";
import { openMenu } from "./menu.js";
import { playing, toggleFile } from "./playback.js";
import { SoundFields } from "./sound-fields.js";
import { edit, on, speakerById, speakerName, state } from "./state.js";
import { recordTurn, uploadTurns } from "./uploads.js";

/** @type {Map<string, Card>} by speaker */
const cards = new Map();
let isOpen = false;

/** @param {string | null} id */
const referenceOf = (id) => state.context?.references.find(({ speaker }) => speaker === id);

/** @param {string | null} id of a speaker */
export function hasVoice(id) {
  const speaker = speakerById(id);
  return Boolean(speaker?.voice || speaker?.own_voice || referenceOf(id));
}

/** @param {string} name @param {string} address */
export function playButton(name, address, className = "icon") {
  const element = button({ label: `Hear ${name}`, icon: "play", className }, () =>
    toggleFile(address),
  );
  element.dataset.plays = address;
  return element;
}

class Card {
  #voice = make("div", "row voice");

  /** @param {string} id of the speaker */
  constructor(id) {
    this.id = id;
    this.name = new Field("name", id, "", make("input"));
    this.sound = new SoundFields(id, "");
    this.remove = button({ label: "Remove this speaker", icon: "close", className: "icon" }, () =>
      edit("DELETE /speakers/{speaker}", { speaker: id }),
    );
    /** @type {HTMLElement} */
    const choose = button({ label: "Choose a voice" }, () => this.#chooseVoice(choose));
    const ways = make(
      "div",
      "row ways",
      button({ label: "Record", icon: "mic" }, () => recordTurn(id, choose, this.#offerAsVoice())),
      button({ label: "Upload", icon: "upload" }, () =>
        uploadTurns(id, choose, this.#offerAsVoice()),
      ),
      choose,
    );
    /** @type {HTMLElement} */
    this.merge = linkButton("Merge…", () => this.#merge());
    this.merge.title = "If two speakers are one person";
    const top = make("div", "row top", this.name.element, this.merge, this.remove);
    const rows = [top, this.#voice, ways, this.sound.element];
    this.element = make("div", { className: "card", role: "group" }, ...rows);
    this.element.dataset.place = "";
  }

  /** @param {Schemas["Speaker"]} speaker @param {number} number in the cast, from 0 */
  draw(speaker, number) {
    const { name, voice, own_voice: own } = speaker;
    const reference = referenceOf(this.id);
    const turn = state.order.indexOf(reference?.turn ?? "") + 1;
    colourBySpeaker(this.element, this.id);
    this.name.control.ariaLabel = `Name of speaker ${number + 1}`;
    this.name.show(name);
    this.sound.label(`speaker ${number + 1}`);
    this.sound.show(speaker);
    this.element.ariaLabel = name;
    this.merge.hidden = state.speakers.length < 2 || !state.order.length;
    this.remove.hidden = number === 0 || number < state.speakers.length - 1;
    redraw(this.#voice, [name, voice, own, turn && reference?.audio, turn], () => {
      if (own) return [this.#speakerId(own.speaker_id)];
      const [audio, source] = voice
        ? [voice.audio, `Sounds like ${voice.name}`]
        : [turn && reference?.audio, `Sounds as in turn ${turn}`];
      return audio
        ? [playButton(name, fileUrl(audio)), source]
        : [make("span", "hint", "No voice yet: the model will make one up.")];
    });
  }

  /** A new recording sets the voice by itself only if the speaker has none. */
  #offerAsVoice() {
    const [hadVoice, conversation] = [hasVoice(this.id), state.id];
    return () => {
      const turn = state.order.at(-1);
      if (!hadVoice || conversation !== state.id) return;
      const use = { "Make it their voice": () => this.#cast({ turn }) };
      showMessage(
        this.element,
        "It is a turn now, but they keep the voice that they had.",
        use,
        "note",
      );
    };
  }

  #merge() {
    const speaker = this.id;
    const items = state.speakers.map(
      ({ name, id: into }) =>
        into !== speaker &&
        /** @type {import("./menu.js").Item} */ ([
          `Into ${name}`,
          () => edit("POST /speakers/{speaker}/merge", { speaker }, { into }),
        ]),
    );
    openMenu(this.merge, items);
  }

  /** @param {Schemas["Casting"]} casting */
  #cast(casting) {
    return edit("PUT /speakers/{speaker}/voice", { speaker: this.id }, casting);
  }

  /** @param {number} id */
  #speakerId(id) {
    const input = make("input", { value: String(id), inputMode: "numeric" });
    input.onchange = () =>
      attempt(input, () =>
        this.#cast({ voice: `own:${input.value}` }).catch((error) => {
          input.value = String(id);
          throw error;
        }),
      );
    return make("label", "own-id", "The model's own, trained as speaker id", input);
  }

  /** @param {HTMLElement} anchor */
  async #chooseVoice(anchor) {
    const library = await call("GET /studio/voices");
    /** @type {import("./menu.js").Item[]} */
    const items = library.map((voice) => [
      voice.name,
      () => this.#cast({ voice: voice.name }),
      playButton(voice.name, voiceUrl(voice)),
    ]);
    // A conversation keeps its own copies, which the library may no longer have.
    state.speakers.forEach(({ name, voice, id: like }) => {
      const isListed = library.some(
        (one) => one.name === voice?.name && [null, voice.audio].includes(one.audio),
      );
      if (!voice || isListed || like === this.id) return;
      const label = `${voice.name}, as ${name} has it`;
      items.push([label, () => this.#cast({ like }), playButton(label, fileUrl(voice.audio))]);
    });
    const { voice, own_voice: own } = speakerById(this.id) ?? {};
    openMenu(anchor, [
      ...items,
      (voice || own) && ["The voice of their own turns", () => this.#cast({})],
      !own && ["The model's own (for fine-tunes)", () => this.#cast({ voice: "own" })],
      ["Add a voice…", () => state.gradio.trigger("voices")],
    ]);
  }
}

/** Removes the cards of all other speakers. @param {Schemas["Speaker"][]} speakers */
function keepCards(speakers) {
  for (const [id, card] of cards) {
    if (speakers.some((speaker) => speaker.id === id)) continue;
    cards.delete(id);
    card.name.dispose();
    card.sound.dispose();
    card.element.remove();
  }
}

function draw() {
  const isEmpty = !state.order.length;
  byId("cast").hidden = !(isOpen || isEmpty);
  byId("cast-toggle").ariaExpanded = String(isOpen);
  byId("cast-toggle").hidden = byId("cast-done").hidden = isEmpty;
  const shown = byId("cast").hidden ? [] : state.speakers;
  keepCards(shown);
  shown.forEach((speaker, number) => {
    const card = cards.get(speaker.id) ?? new Card(speaker.id);
    cards.set(speaker.id, card);
    const inItsPlace = byId("cards").children[number] ?? null;
    if (inItsPlace !== card.element) byId("cards").insertBefore(card.element, inItsPlace);
    card.draw(speaker, number);
  });
}

/** @param {boolean} shown */
function show(shown, question = "") {
  isOpen = shown;
  setText(byId("cast-question"), question);
  draw();
}

let hasScriptArrived = false;

function askForVoices() {
  if (!hasScriptArrived) return;
  hasScriptArrived = false;
  const speaking = new Set(
    [...state.turns.values()]
      .filter(({ turn }) => turn.kind === "speech")
      .map(({ turn }) => turn.speaker),
  );
  const names = [...speaking].filter((id) => !hasVoice(id)).map(speakerName);
  const listed =
    names.length > 4 ? `these ${names.length} speakers` : new Intl.ListFormat("en").format(names);
  if (names.length) show(true, `Who plays ${listed}? Give them a voice before you render.`);
}

export function setUpCast() {
  onPress(byId("cast-toggle"), () => show(!isOpen));
  onPress(byId("cast-done"), () => show(false));
  onPress(byId("add-speaker"), async () => {
    await edit("POST /speakers");
    cards.get(state.speakers.at(-1)?.id ?? "")?.name.control.focus();
  });
  on("script", () => {
    hasScriptArrived = true;
  });
  on("open", () => {
    keepCards([]);
    show(false);
  });
  on("change", () => {
    // The first recording is a turn, but the other speakers still need their cards.
    if (!isOpen && cards.size && state.order.length)
      isOpen = state.turns.get(state.order[0])?.takes[0]?.take.generation === null;
    draw();
  });
  on("context", () => {
    askForVoices();
    draw();
  });
  on("playback", () => {
    for (const one of byId("root").querySelectorAll("[data-plays]")) {
      one.setAttribute(
        "data-icon",
        one.getAttribute("data-plays") === playing.key ? "pause" : "play",
      );
    }
  });
}

/** Once a line is spoken, the conversation gets its room back. */
export const closeCast = () => isOpen && show(false);
