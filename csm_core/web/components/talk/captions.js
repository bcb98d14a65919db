// Shows the last turns of the open conversation, and the words that are being said now.
import { make, redraw } from "../common/dom.js";
import { colourBySpeaker } from "../conversation/elements.js";
import { chosenTake, on, speakerName, state } from "../conversation/state.js";

const SHOWN_TURNS = 30;
const END_PIXELS = 20; // Captions that are scrolled this near to their end follow new words.
const ENDS_IN_A_WORD = /[\p{L}\p{M}\p{N}]$/u;
const EMPTY_HINT = "What you both say becomes turns of the open conversation.";

/** @typedef {{ speaker: string | null, name: string, text: string }} Caption */

export const captions = make("div", {
  className: "captions",
  role: "log",
  ariaLabel: "Captions",
  tabIndex: 0,
});

/** Whether the captions scroll to new words. They don't while the person reads earlier ones. */
let isFollowing = true;
on("open", () => {
  isFollowing = true;
});
let lastScrollTop = 0; // as `drawCaptions` left it

/** Notes whether the person has scrolled up since the last drawing, or back to the end. */
function noteScrolling() {
  const pixelsBelow = captions.scrollHeight - captions.clientHeight - captions.scrollTop;
  if (pixelsBelow < END_PIXELS) isFollowing = true;
  else if (captions.scrollTop < lastScrollTop) isFollowing = false;
}

/** @param {string | null} speaker @param {string} text @returns {Caption} */
const caption = (speaker, text) => ({ speaker, name: speakerName(speaker), text });

/** Adds a dash to a text that ends in a word, and not in punctuation. @param {string} text */
const markAsInterrupted = (text) => (ENDS_IN_A_WORD.test(text) ? `${text}—` : text);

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
 * answer and of the person, and `answerer` and `talker` are the ids of their speakers.
 * @param {Schemas["TalkStatus"]} status
 */
function liveCaptions({ answer, answerer, person, talker }) {
  const live = [];
  if (answer) live.push(caption(answerer, answer));
  if (person) live.push(caption(talker, person));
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
  noteScrolling();
  redraw(captions, [stored, live, Boolean(status)], () => {
    if (!stored.length && !status) return [make("p", "hint empty", EMPTY_HINT)];
    return [
      ...stored.map((line) => captionElement(line)),
      ...live.map((line) => captionElement(line, "live")),
    ];
  });
  if (isFollowing) captions.scrollTop = captions.scrollHeight;
  lastScrollTop = captions.scrollTop;
}
