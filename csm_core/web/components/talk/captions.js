// Shows the last turns of the open conversation, and the words that are being said now.
import { make, redraw } from "../common/dom.js";
import { colourBySpeaker } from "../conversation/elements.js";
import { chosenTake, speakerName, state } from "../conversation/state.js";

const SHOWN_TURNS = 30;
const EMPTY_HINT = "What you both say becomes turns of the open conversation.";

/** @typedef {{ speaker: string | null, name: string, text: string }} Caption */

export const captions = make("div", {
  className: "captions",
  role: "log",
  ariaLabel: "Captions",
  tabIndex: 0,
});

/** @param {string | null} speaker @param {string} text @returns {Caption} */
const caption = (speaker, text) => ({ speaker, name: speakerName(speaker), text });

/** Adds a dash to a text that ends in a word, and not in punctuation. @param {string} text */
const markAsInterrupted = (text) => (/\w$/.test(text) ? `${text}—` : text);

/** Returns the captions of the last turns. */
function storedCaptions() {
  const stored = [];
  for (const id of state.order.slice(-SHOWN_TURNS)) {
    const view = state.turns.get(id);
    if (view?.turn.kind !== "speech") continue;
    const isInterrupted = chosenTake(view)?.take.interrupted;
    const text = isInterrupted ? markAsInterrupted(view.text) : view.text;
    stored.push(caption(view.turn.speaker, text));
  }
  return stored;
}

/**
 * Returns the captions of what isn't a turn yet. `answer` and `person` are the words so far of the
 * answer and of the person, and `answerer` is the id of the answer's speaker.
 * @param {Schemas["TalkStatus"]} status
 */
function liveCaptions({ answer, answerer, person }) {
  const you = state.speakers.find(({ name }) => name.toLowerCase() === "you");
  const live = [];
  if (answer) live.push(caption(answerer, answer));
  if (person) live.push(caption(you?.id ?? null, person));
  return live;
}

/** @param {Caption} caption @param {string} className */
function captionElement({ speaker, name, text }, className = "") {
  const element = make("p", className, make("b", {}, name), make("span", {}, text));
  return colourBySpeaker(element, speaker);
}

/** @param {Schemas["TalkStatus"] | null} status null while no talk is under way */
export function drawCaptions(status) {
  const stored = storedCaptions();
  const live = status ? liveCaptions(status) : [];
  redraw(captions, [stored, live, Boolean(status)], () => {
    if (!stored.length && !status) return [make("p", "hint empty", EMPTY_HINT)];
    return [
      ...stored.map((line) => captionElement(line)),
      ...live.map((line) => captionElement(line, "live")),
    ];
  });
  captions.scrollTop = captions.scrollHeight;
}
