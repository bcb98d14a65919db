// The tools that open below a turn: choosing one of its words, and trimming its recording.
import { button, linkButton } from "../common/actions.js";
import { make, setText } from "../common/dom.js";
import { formatDuration } from "../common/values.js";
import { waveform } from "./elements.js";
import { playTurn } from "./playback.js";
import { edit } from "./state.js";
import { splitWords } from "./words.js";

/**
 * Makes the tool that asks for one of a turn's words. The first can't be picked, since a cut before
 * it would cut nothing.
 * @param {TurnView} view
 * @param {string} question
 * @param {(wordIndex: number) => unknown} onPick
 * @param {() => void} close
 */
export function wordPicker(view, question, onPick, close) {
  const words = splitWords(view.text).map(({ text }, wordIndex) => {
    if (wordIndex === 0) return make("span", "word", text);
    return button({ label: text, className: "quiet word" }, async () => {
      await onPick(wordIndex);
      close();
    });
  });
  return make(
    "div",
    { className: "cutter", role: "group", ariaLabel: question },
    make("p", "hint", question, linkButton("Cancel", close)),
    make("div", "words", ...words),
  );
}

/** @param {string} ariaLabel @param {{ value: number, max: number }} seconds */
function slider(ariaLabel, { value, max }) {
  return make("input", {
    type: "range",
    ariaLabel,
    max: String(max),
    step: "any",
    value: String(value),
  });
}

/**
 * Makes the tool that trims a recorded take, with a slider for each end.
 * @param {TakeView} recorded
 * @param {() => void} close
 */
export function trimmer({ take, seconds }, close) {
  const wave = waveform(take.outline);
  const lengthHint = make("span", "hint");
  const start = slider("Where it begins", { value: 0, max: seconds });
  const stop = slider("Where it ends", { value: seconds, max: seconds });

  function draw() {
    wave.style.setProperty("--from", `${(100 * start.valueAsNumber) / seconds}%`);
    wave.style.setProperty("--to", `${(100 * stop.valueAsNumber) / seconds}%`);
    setText(lengthHint, `${formatDuration(stop.valueAsNumber - start.valueAsNumber)} are kept`);
  }

  function preview() {
    playTurn(take.turn, { from: start.valueAsNumber, to: stop.valueAsNumber });
  }

  async function trim() {
    const ends = { start: start.valueAsNumber, stop: stop.valueAsNumber };
    await edit("POST /takes/{take}/trim", { take: take.id, ...ends });
    close();
  }

  // Neither slider can pass the other.
  start.oninput = () => {
    start.valueAsNumber = Math.min(start.valueAsNumber, stop.valueAsNumber);
    draw();
  };
  stop.oninput = () => {
    stop.valueAsNumber = Math.max(start.valueAsNumber, stop.valueAsNumber);
    draw();
  };
  draw();

  const previewButton = button({ label: "Hear it", icon: "play" }, preview);
  const trimButton = button({ label: "Trim" }, trim);
  return make(
    "div",
    { className: "cutter", role: "group", ariaLabel: "Trim the recording" },
    make("div", "trimmer", wave, start, stop),
    make("div", "sound", previewButton, trimButton, lengthHint, linkButton("Cancel", close)),
  );
}
