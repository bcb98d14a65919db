// A turn's words in time: the one that is being said lights up, and a click on one seeks.
import { playing, playTurn, secondsPlayed } from "./playback.js";
import { on, request, state } from "./state.js";

const lit = new Highlight();
/** @type {Map<string, { key: string, starts: number[] }>} by turn */
const known = new Map();

/**
 * When its words begin, in its take's seconds. None, until the studio has answered.
 * @param {string} turn
 */
function startsOf(turn) {
  const view = state.turns.get(turn);
  const key = `${view?.turn.chosen} ${view?.text}`;
  if (view?.turn.chosen && known.get(turn)?.key !== key) {
    const entry = { key, starts: /** @type {number[]} */ ([]) };
    known.set(turn, entry);
    request("GET /turns/{turn}/words", { turn }).then(
      ({ starts }) => Object.assign(entry, { starts }),
      () => {}, // it plays all the same
    );
  }
  return known.get(turn)?.starts ?? [];
}

/** @param {string} text */
export const wordsOf = (text) => [...text.matchAll(/\S+/g)];

/** @param {HTMLElement} [text] of the turn that plays */
export function highlightWord(text) {
  lit.clear();
  const node = text?.firstChild;
  if (!(node instanceof Text) || node.data !== state.turns.get(playing.key)?.text) return;
  const [starts, now] = [startsOf(playing.key), secondsPlayed()];
  if (playing.all && starts.length) startsOf(state.order[state.order.indexOf(playing.key) + 1]);
  const word = wordsOf(node.data)[starts.findLastIndex((start) => start <= now)];
  if (!word) return;
  const range = new Range();
  range.setStart(node, word.index);
  range.setEnd(node, word.index + word[0].length);
  lit.add(range);
}

/**
 * Only while something plays: otherwise a click is the start of an edit.
 * @param {string} turn @param {HTMLElement} text
 */
export async function seekToCaret(turn, text) {
  const caret = getSelection();
  if (!(state.turns.has(playing.key) && state.turns.get(turn)?.turn.chosen)) return;
  if (!caret?.isCollapsed || caret.anchorNode !== text.firstChild) return;
  const at = wordsOf(text.textContent ?? "").findLastIndex(
    ({ index }) => index <= caret.anchorOffset,
  );
  const { all } = playing;
  const { starts } = await request("GET /turns/{turn}/words", { turn });
  playTurn(turn, { from: starts[at] ?? 0, all });
}

export function setUpWords() {
  CSS.highlights.set("csm-word", lit);
  on("open", () => known.clear());
}
