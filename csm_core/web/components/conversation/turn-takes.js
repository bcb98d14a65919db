// What a turn shows of its takes: the sound, two takes side by side, and what went wrong.
import { attempt, button, linkButton } from "../common/actions.js";
import { make } from "../common/dom.js";
import { fileUrl } from "./api.js";
import { playButton } from "./cast.js";
import { formatDuration, waveform } from "./elements.js";
import { playTurn } from "./playback.js";
import { edit, request } from "./state.js";

/** @param {TakeView} chosen */
const choose = ({ take }) => edit("POST /takes/{take}/choose", { take: take.id });

/** @param {TurnView} view @param {TakeView} chosen */
export function soundRow(view, chosen) {
  const { take, seconds } = chosen;
  const wave = waveform(take.outline);
  wave.style.maxWidth = `${Math.min(9 + 2.5 * seconds, 26)}rem`;
  wave.onclick = ({ offsetX }) =>
    attempt(wave, () => playTurn(take.turn, { from: (seconds * offsetX) / wave.offsetWidth }));
  const made = take.generation;
  const settings =
    made &&
    make(
      "span",
      {
        className: "hint seed",
        title: `${made.model}, temperature ${made.temperature}, top-k ${made.top_k}`,
      },
      `seed ${made.seed}`,
    );
  return [
    wave,
    make("span", "hint", formatDuration(seconds)),
    view.takes.length > 1 && flipper(view, chosen),
    settings,
  ];
}

/** @param {TurnView} view @param {TakeView} chosen */
function flipper({ takes, turn }, chosen) {
  const index = takes.indexOf(chosen);
  const flip = (/** @type {number} */ by) => async () => {
    await choose(takes[(index + by + takes.length) % takes.length]);
    playTurn(turn.id);
  };
  return make(
    "span",
    "takes",
    button({ label: "Previous take", icon: "left", className: "icon steps" }, flip(-1)),
    `take ${index + 1} of ${takes.length}`,
    button({ label: "Next take", icon: "right", className: "icon steps" }, flip(1)),
  );
}

/** @param {TurnView} view @param {() => void} close */
export function comparisonPanel(view, close) {
  const sides = view.takes.slice(-2).map((one) => {
    const label = one.take.generation?.alone ? "With the voice alone" : "With the conversation";
    const use =
      one.take.id === view.turn.chosen
        ? make("span", "hint", "in use")
        : linkButton("Use this one", () => choose(one));
    return make(
      "div",
      { className: "side", role: "group", ariaLabel: label },
      playButton(`it ${label.toLowerCase()}`, fileUrl(one.take.audio), "round"),
      make("b", {}, label),
      make(
        "div",
        "sound",
        waveform(one.take.outline),
        make("span", "hint", formatDuration(one.seconds)),
        use,
      ),
    );
  });
  return make(
    "div",
    "comparison",
    ...sides,
    button({ label: "Close the comparison", icon: "close", className: "icon" }, close),
    view.takes.at(-1)?.take.generation?.model === "practice" &&
      make(
        "p",
        "hint",
        "The practice model has learnt voices and no moods, so these sound the same, or nearly. Try it with CSM-1B.",
      ),
  );
}

/** @param {TakeView} chosen */
export function missingWordsNote({ take }) {
  const retry = () => request("POST /takes/{take}/transcribe", { take: take.id });
  return make(
    "div",
    "note warning",
    "This recording needs its words.",
    linkButton("Try Whisper again", retry),
  );
}

/** @param {TakeView} chosen */
export function faultsNote({ take }) {
  const found = take.pieces.map(({ text, check }) => {
    if (!check?.faults) return null;
    const words = text
      .split(" ")
      .flatMap((word, index) => [
        check.flagged.includes(index) ? make("mark", {}, word) : word,
        " ",
      ]);
    const marked = check.flagged.length > 0 && make("span", {}, ...words, make("br"));
    return make(
      "p",
      {},
      marked,
      check.problems.join(" "),
      check.heard && ` Whisper heard: “${check.heard}”`,
    );
  });
  const accept = linkButton("It sounds fine", () =>
    edit("POST /takes/{take}/accept", { take: take.id }),
  );
  return make(
    "div",
    "note warning faults",
    ...found,
    make("p", {}, "Later lines don't hear this take. ", accept),
  );
}
