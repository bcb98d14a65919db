// The tools that open below a turn: choosing one of its words, and trimming its recording.
import { button, linkButton } from "../common/actions.js";
import { make, setText } from "../common/dom.js";
import { formatDuration, waveform } from "./elements.js";
import { playTurn } from "./playback.js";
import { edit } from "./state.js";
import { wordsOf } from "./words.js";

/**
 * @param {TurnView} view @param {string} question
 * @param {(word: number) => unknown} act @param {() => void} close
 */
export function wordPicker(view, question, act, close) {
  const words = wordsOf(view.text).map(([word], index) =>
    index
      ? button({ label: word, className: "quiet word" }, async () => {
          await act(index);
          close();
        })
      : make("span", "word", word),
  );
  return make(
    "div",
    { className: "cutter", role: "group", ariaLabel: question },
    make("p", "hint", question, linkButton("Cancel", close)),
    make("div", "words", ...words),
  );
}

/** @param {TakeView} chosen @param {() => void} close */
export function trimmer({ take, seconds }, close) {
  const [wave, kept] = [waveform(take.outline), make("span", "hint")];
  /** @param {string} ariaLabel @param {number} value */
  const handle = (ariaLabel, value) =>
    make("input", {
      type: "range",
      ariaLabel,
      max: String(seconds),
      step: "any",
      value: String(value),
    });
  const [start, stop] = [handle("Where it begins", 0), handle("Where it ends", seconds)];
  const draw = () => {
    wave.style.setProperty("--from", `${(100 * start.valueAsNumber) / seconds}%`);
    wave.style.setProperty("--to", `${(100 * stop.valueAsNumber) / seconds}%`);
    setText(kept, `${formatDuration(stop.valueAsNumber - start.valueAsNumber)} are kept`);
  };
  start.oninput = () => {
    start.valueAsNumber = Math.min(start.valueAsNumber, stop.valueAsNumber);
    draw();
  };
  stop.oninput = () => {
    stop.valueAsNumber = Math.max(start.valueAsNumber, stop.valueAsNumber);
    draw();
  };
  draw();
  const hear = () => playTurn(take.turn, { from: start.valueAsNumber, to: stop.valueAsNumber });
  const trim = async () => {
    const ends = { start: start.valueAsNumber, stop: stop.valueAsNumber };
    await edit("POST /takes/{take}/trim", { take: take.id, ...ends });
    close();
  };
  return make(
    "div",
    { className: "cutter", role: "group", ariaLabel: "Trim the recording" },
    make("div", "trimmer", wave, start, stop),
    make(
      "div",
      "sound",
      button({ label: "Hear it", icon: "play" }, hear),
      button({ label: "Trim" }, trim),
      kept,
      linkButton("Cancel", close),
    ),
  );
}
