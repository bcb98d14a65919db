// A card for each speaker: their name, their voice, and the three ways to give them one.
import { attempt, button, onPress, tell } from "../common/actions.js";
import { make, redraw, setText } from "../common/dom.js";
import { call, fileAddress, voiceAddress } from "./api.js";
import { Field } from "./field.js";
import { menu } from "./menu.js";
import { coloured, part } from "./parts.js";
import { playing, toggle } from "./playback.js";
import { SoundFields } from "./sound-fields.js";
import { edit, nameOf, on, state } from "./state.js";
import { record, upload } from "./uploads.js";

/** @type {Card[]} */
const cards = [];
let isOpen = false;

/** @param {number} number */
const referenceOf = (number) => state.context?.references.find(({ speaker }) => speaker === number);

/** @param {number} number */
export function hasVoice(number) {
  const { voice, own_voice: own } = state.speakers[number] ?? {};
  return Boolean(voice || own || referenceOf(number));
}

/** @param {string} name @param {string} address */
export function hearButton(name, address, className = "icon") {
  const element = button(className, "play", `Hear ${name}`, () => toggle(address));
  element.dataset.plays = address;
  return element;
}

class Card {
  #voice = make("div", "row voice");

  /** @param {number} number */
  constructor(number) {
    this.number = number;
    this.name = new Field("name", number, `Name of speaker ${number + 1}`, make("input"));
    this.sound = new SoundFields(number, `speaker ${number + 1}`);
    this.remove = button("icon", "close", "Remove this speaker", () =>
      edit("DELETE /speakers/last"),
    );
    /** @type {HTMLElement} */
    const choose = button("", "", "Choose a voice", () => this.#chooseVoice(choose));
    const ways = make(
      "div",
      "row ways",
      button("", "mic", "Record", () => record(number, choose, this.#offerAsVoice())),
      button("", "upload", "Upload", () => upload(number, choose, this.#offerAsVoice())),
      choose,
    );
    /** @type {HTMLElement} */
    this.merge = button("link", "", "Merge…", () => this.#merge());
    this.merge.title = "If two speakers are one person";
    const top = make("div", "row top", this.name.element, this.merge, this.remove);
    this.element = coloured(
      make("div", { className: "card", role: "group" }, top, this.#voice, ways, this.sound.element),
      number,
    );
    this.element.dataset.place = "";
  }

  draw() {
    const { number } = this;
    const { name, voice, own_voice: own } = state.speakers[number];
    const reference = referenceOf(number);
    const turn = state.order.indexOf(reference?.turn ?? "") + 1;
    this.name.show(name);
    this.sound.show(state.speakers[number]);
    this.element.ariaLabel = name;
    this.merge.hidden = state.speakers.length < 2 || !state.order.length;
    this.remove.hidden = number === 0 || number < state.speakers.length - 1;
    redraw(this.#voice, [name, voice, own, turn && reference?.audio, turn], () => {
      if (own) return [this.#speakerId(own.speaker_id)];
      const [audio, source] = voice
        ? [voice.audio, `Sounds like ${voice.name}`]
        : [turn && reference?.audio, `Sounds as in turn ${turn}`];
      return audio
        ? [hearButton(name, fileAddress(audio)), source]
        : [make("span", "hint", "No voice yet: the model will make one up.")];
    });
  }

  /** A new recording sets the voice by itself only if the speaker has none. */
  #offerAsVoice() {
    const [hadVoice, conversation] = [hasVoice(this.number), state.id];
    return () => {
      const turn = state.order.at(-1);
      if (!hadVoice || conversation !== state.id) return;
      const use = { "Make it their voice": () => this.#cast({ turn }) };
      tell(this.element, "It is a turn now, but they keep the voice that they had.", use, "note");
    };
  }

  #merge() {
    const speaker = this.number;
    const items = state.speakers.map(
      ({ name }, into) =>
        into !== speaker &&
        /** @type {import("./menu.js").Item} */ ([
          `Into ${name}`,
          () => edit("POST /speakers/{speaker}/merge", { speaker }, { into }),
        ]),
    );
    menu(this.merge, items);
  }

  /** @param {Schemas["Casting"]} casting */
  #cast(casting) {
    return edit("PUT /speakers/{speaker}/voice", { speaker: this.number }, casting);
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
      hearButton(voice.name, voiceAddress(voice)),
    ]);
    // A conversation keeps its own copies, which the library may no longer have.
    state.speakers.forEach(({ name, voice }, like) => {
      const isListed = library.some(
        (one) => one.name === voice?.name && [null, voice.audio].includes(one.audio),
      );
      if (!voice || isListed || like === this.number) return;
      const label = `${voice.name}, as ${name} has it`;
      items.push([label, () => this.#cast({ like }), hearButton(label, fileAddress(voice.audio))]);
    });
    const { voice, own_voice: own } = state.speakers[this.number];
    menu(anchor, [
      ...items,
      (voice || own) && ["The voice of their own turns", () => this.#cast({})],
      !own && ["The model's own (for fine-tunes)", () => this.#cast({ voice: "own" })],
      ["Add a voice…", () => state.gradio.trigger("voices")],
    ]);
  }
}

/** @param {number} count */
function keepCards(count) {
  for (const card of cards.splice(count)) {
    card.name.dispose();
    card.sound.dispose();
    card.element.remove();
  }
}

function draw() {
  const isEmpty = !state.order.length;
  part("cast").hidden = !(isOpen || isEmpty);
  part("cast-toggle").ariaExpanded = String(isOpen);
  part("cast-toggle").hidden = part("cast-done").hidden = isEmpty;
  const wanted = part("cast").hidden ? 0 : state.speakers.length;
  keepCards(wanted);
  while (cards.length < wanted)
    part("cards").append(cards[cards.push(new Card(cards.length)) - 1].element);
  for (const card of cards) card.draw();
}

/** @param {boolean} shown */
function show(shown, question = "") {
  isOpen = shown;
  setText(part("cast-question"), question);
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
  const names = [...speaking].filter((number) => !hasVoice(number)).map(nameOf);
  const listed =
    names.length > 4 ? `these ${names.length} speakers` : new Intl.ListFormat("en").format(names);
  if (names.length) show(true, `Who plays ${listed}? Give them a voice before you render.`);
}

export function setUpCast() {
  onPress(part("cast-toggle"), () => show(!isOpen));
  onPress(part("cast-done"), () => show(false));
  onPress(part("add-speaker"), async () => {
    await edit("POST /speakers");
    cards.at(-1)?.name.control.focus();
  });
  on("script", () => {
    hasScriptArrived = true;
  });
  on("open", () => {
    keepCards(0);
    show(false);
  });
  on("change", () => {
    // The first recording is a turn, but the other speakers still need their cards.
    if (!isOpen && cards.length && state.order.length)
      isOpen = state.turns.get(state.order[0])?.takes[0]?.take.generation === null;
    draw();
  });
  on("context", () => {
    askForVoices();
    draw();
  });
  on("playback", () => {
    for (const one of part("root").querySelectorAll("[data-plays]")) {
      one.setAttribute(
        "data-icon",
        one.getAttribute("data-plays") === playing.key ? "pause" : "play",
      );
    }
  });
}

/** Once a line is spoken, the conversation gets its room back. */
export const closeCast = () => isOpen && show(false);
