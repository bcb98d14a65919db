// What a turn shows of its takes: their origin, the sound, a comparison, and what went wrong.
import { attempt, button, linkButton } from "../common/actions.js";
import { make } from "../common/dom.js";
import { SAMPLE_RATE } from "../common/live.js";
import { formatDuration } from "../common/values.js";
import { fileUrl } from "./api.js";
import { playButton } from "./cast.js";
import { waveform } from "./elements.js";
import { playTurn } from "./playback.js";
import { edit, request } from "./state.js";

// A waveform's width grows with its take's length, between these limits.
const MIN_WAVE_REMS = 9;
const MAX_WAVE_REMS = 26;
const WAVE_REMS_PER_SECOND = 2.5;
const PRACTICE_COMPARISON =
  "The practice model has learnt voices and no moods, so these sound the same, or nearly. " +
  "Try it with CSM-1B.";

/** @param {TakeView} takeView */
const chooseTake = ({ take }) => edit("POST /takes/{take}/choose", { take: take.id });

/** @param {Schemas["StoredTake"] | undefined} take */
function describeOrigin(take) {
  if (!take) return "not spoken yet";
  if (!take.generation) return "recorded";
  return take.generation.kept ? "mixed: generated from a word on" : "generated";
}

/** @param {Schemas["StoredTake"]} take */
const hasPassedChecks = (take) => take.pieces.every(({ check }) => check && !check.faults);

/**
 * Describes a turn and its chosen take, as in "generated · checked · left out of the export".
 * @param {TurnView} view
 * @param {TakeView | undefined} chosen
 */
export function describeTurn({ turn, need }, chosen) {
  const take = chosen?.take;
  const generation = take?.generation;
  const phrases = [];
  if (turn.line_id) phrases.push(turn.line_id);
  phrases.push(describeOrigin(take));
  if (take?.excerpt) {
    phrases.push(`the model hears the first ${formatDuration(take.excerpt.samples / SAMPLE_RATE)}`);
  }
  if (generation?.model === "practice") phrases.push("practice model");
  if (take?.interrupted) phrases.push("interrupted");
  if (generation?.alone) phrases.push("with the voice alone");
  if (take?.generation && !need && hasPassedChecks(take)) phrases.push("checked");
  if (need === "context") phrases.push("draft, to be spoken again after the line before it");
  if (need === "check") phrases.push("not checked yet");
  if (!turn.in_context) phrases.push("left out of the context");
  if (!turn.in_export) phrases.push("left out of the export");
  return phrases.join(" · ");
}

/** Makes a waveform that plays its turn from where it is clicked. @param {TakeView} chosen */
function seekableWaveform({ take, seconds }) {
  const wave = waveform(take.outline);
  const width = Math.min(MIN_WAVE_REMS + WAVE_REMS_PER_SECOND * seconds, MAX_WAVE_REMS);
  wave.style.maxWidth = `${width}rem`;
  wave.onclick = ({ offsetX }) => {
    const from = (seconds * offsetX) / wave.offsetWidth;
    attempt(wave, () => playTurn(take.turn, { from }));
  };
  return wave;
}

/**
 * Shows a take's seed, with its other settings as a tooltip.
 * @param {Schemas["Generation"]} generation
 */
function seedHint({ model, temperature, top_k: topK, seed }) {
  const title = `${model}, temperature ${temperature}, top-k ${topK}`;
  return make("span", { className: "hint seed", title }, `seed ${seed}`);
}

/**
 * Makes the arrows that choose and play a turn's other takes, wrapping around at both ends.
 * @param {TurnView} view
 * @param {TakeView} chosen
 */
function takeSwitcher({ takes, turn }, chosen) {
  const index = takes.indexOf(chosen);

  /** @param {number} step */
  async function switchBy(step) {
    await chooseTake(takes[(index + step + takes.length) % takes.length]);
    playTurn(turn.id);
  }

  const className = "icon steps";
  return make(
    "span",
    "takes",
    button({ label: "Previous take", icon: "left", className }, () => switchBy(-1)),
    `take ${index + 1} of ${takes.length}`,
    button({ label: "Next take", icon: "right", className }, () => switchBy(1)),
  );
}

/**
 * Makes the contents of the row below a turn's text, which shows its chosen take.
 * @param {TurnView} view
 * @param {TakeView} chosen
 */
export function soundRow(view, chosen) {
  const { generation } = chosen.take;
  return [
    seekableWaveform(chosen),
    make("span", "hint", formatDuration(chosen.seconds)),
    view.takes.length > 1 && takeSwitcher(view, chosen),
    generation && seedHint(generation),
  ];
}

/** @param {TurnView} view @param {TakeView} takeView */
function comparisonSide(view, takeView) {
  const { take, seconds } = takeView;
  const label = take.generation?.alone ? "With the voice alone" : "With the conversation";
  const length = make("span", "hint", formatDuration(seconds));
  const choice =
    take.id === view.turn.chosen
      ? make("span", "hint", "in use")
      : linkButton("Use this one", () => chooseTake(takeView));
  return make(
    "div",
    { className: "side", role: "group", ariaLabel: label },
    playButton(`it ${label.toLowerCase()}`, fileUrl(take.audio), "round"),
    make("b", {}, label),
    make("div", "sound", waveform(take.outline), length, choice),
  );
}

/**
 * Shows a turn's last two takes side by side: with the voice alone, and with the conversation.
 * @param {TurnView} view
 * @param {() => void} close
 */
export function comparisonPanel(view, close) {
  const sides = view.takes.slice(-2).map((takeView) => comparisonSide(view, takeView));
  const isPractice = view.takes.at(-1)?.take.generation?.model === "practice";
  return make(
    "div",
    "comparison",
    ...sides,
    button({ label: "Close the comparison", icon: "close", className: "icon" }, close),
    isPractice && make("p", "hint", PRACTICE_COMPARISON),
  );
}

/** Makes the warning below a recording that has no transcript. @param {TakeView} chosen */
export function missingWordsNote({ take }) {
  const transcribe = () => request("POST /takes/{take}/transcribe", { take: take.id });
  const retryButton = linkButton("Try Whisper again", transcribe);
  return make("div", "note warning", "This recording needs its words.", retryButton);
}

/** Shows a text with some words marked. @param {string} text @param {number[]} wordIndices */
function markWords(text, wordIndices) {
  const line = make("span");
  for (const [index, word] of text.split(" ").entries()) {
    line.append(wordIndices.includes(index) ? make("mark", {}, word) : word, " ");
  }
  line.append(make("br"));
  return line;
}

/**
 * Describes the faults that the check found in one piece of a take, or returns null if it has none.
 * A generated take consists of pieces, each with its own check.
 * @param {Schemas["Piece"]} piece
 */
function describeFaults({ text, check }) {
  if (!check?.faults) return null;
  return make(
    "p",
    {},
    check.flagged.length > 0 && markWords(text, check.flagged),
    check.problems.join(" "),
    check.heard && ` Whisper heard: “${check.heard}”`,
  );
}

/** Makes the warning below a take that has failed its check. @param {TakeView} chosen */
export function faultsNote({ take }) {
  const accept = () => edit("POST /takes/{take}/accept", { take: take.id });
  return make(
    "div",
    "note warning faults",
    ...take.pieces.map(describeFaults),
    make("p", {}, "Later lines don't hear this take. ", linkButton("It sounds fine", accept)),
  );
}
