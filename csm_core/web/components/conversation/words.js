// Follows a turn's words in time: the one that is being said lights up, and a click on one seeks.
import { playing, playTurn, secondsPlayed } from "./playback.js";
import { on, request, state } from "./state.js";

const highlight = new Highlight();
/**
 * @type {Map<string, { version: string, starts: number[] }>} When each turn's words begin, by the
 * turn's id. `version` identifies the take and the text that the times belong to.
 */
const cache = new Map();

/**
 * Returns when a turn's words begin, in its take's seconds. The first call asks the studio, and the
 * list is empty until that has answered.
 * @param {string} turn
 */
function wordStarts(turn) {
  const view = state.turns.get(turn);
  const version = `${view?.turn.chosen} ${view?.text}`;
  if (view?.turn.chosen && cache.get(turn)?.version !== version) {
    const entry = { version, starts: /** @type {number[]} */ ([]) };
    cache.set(turn, entry);
    request("GET /turns/{turn}/words", { turn }).then(
      ({ starts }) => {
        entry.starts = starts;
      },
      () => {}, // If this fails, the turn plays without highlights.
    );
  }
  return cache.get(turn)?.starts ?? [];
}

/** Splits a text into words, each with the index of its first character. @param {string} text */
export function splitWords(text) {
  return [...text.matchAll(/\S+/g)].map((match) => ({ text: match[0], index: match.index }));
}

/** Asks for the next turn's word times, so that they are there when it begins. */
function prefetchNextTurn() {
  const index = state.order.indexOf(playing.key);
  wordStarts(state.order[index + 1]);
}

/**
 * Highlights the word that is being said, and no other.
 * @param {HTMLElement} [textElement] of the turn that is playing
 */
export function highlightWord(textElement) {
  highlight.clear();
  const node = textElement?.firstChild;
  const storedText = state.turns.get(playing.key)?.text;
  // The word times are for the stored text, so they don't fit an unsaved edit.
  if (!(node instanceof Text) || node.data !== storedText) return;
  const starts = wordStarts(playing.key);
  const now = secondsPlayed();
  if (playing.playsAll && starts.length) prefetchNextTurn();

  const wordIndex = starts.findLastIndex((start) => start <= now);
  const word = splitWords(node.data)[wordIndex];
  if (!word) return;
  const range = new Range();
  range.setStart(node, word.index);
  range.setEnd(node, word.index + word.text.length);
  highlight.add(range);
}

/**
 * Plays on from the word that was clicked. That happens only while some turn is playing, since
 * otherwise a click is the start of an edit.
 * @param {string} turn
 * @param {HTMLElement} textElement
 */
export async function seekToCaret(turn, textElement) {
  const isAnyTurnPlaying = state.turns.has(playing.key);
  const hasTake = Boolean(state.turns.get(turn)?.turn.chosen);
  if (!isAnyTurnPlaying || !hasTake) return;
  const caret = getSelection();
  if (!caret?.isCollapsed || caret.anchorNode !== textElement.firstChild) return;

  const words = splitWords(textElement.textContent ?? "");
  const wordIndex = words.findLastIndex(({ index }) => index <= caret.anchorOffset);
  const { playsAll } = playing;
  const { starts } = await request("GET /turns/{turn}/words", { turn });
  playTurn(turn, { from: starts[wordIndex] ?? 0, playsAll });
}

export function setUpWords() {
  CSS.highlights.set("csm-word", highlight);
  on("open", () => cache.clear());
}
