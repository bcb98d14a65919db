// The meter of the next line's context, and the dialog that draws the prompt itself.
// A "row" here is one position in the model's prompt: a token of text, or a frame of audio.
import { onPress } from "../common/actions.js";
import { debounced, make, setText } from "../common/dom.js";
import { formatCount } from "../common/values.js";
import { byId, colourBySpeaker } from "./elements.js";
import { emit, nextSpeakerId, on, request, speakerName, state, turnNumber } from "./state.js";

const REFRESH_MILLISECONDS = 250; // The context is fetched this long after the last change.
// The box for a turn's audio is MIN_AUDIO_REMS wide, plus 1 rem for every FRAMES_PER_REM frames.
const MIN_AUDIO_REMS = 4;
const FRAMES_PER_REM = 8;

let requestCount = 0;

/** @param {Schemas["NextContext"] | null} context */
function drawMeter(context) {
  byId("meter").hidden = !context?.rows;
  if (!context) return;
  const bar = byId("meter-bar", HTMLProgressElement);
  bar.max = context.room;
  bar.value = context.rows;
  setText(byId("meter-text"), `Hears ${Math.round(context.seconds)} s`);
}

/** Fetches the next line's context. An answer is dropped if a newer request has begun meanwhile. */
async function refreshContext() {
  if (!state.cursor) return;
  const ownCount = ++requestCount;
  const conversation = state.id;
  const speaker = nextSpeakerId();
  const context = await request("GET /context", { speaker }).catch(() => state.context);
  if (ownCount !== requestCount || conversation !== state.id) return;
  state.context = context;
  drawMeter(context);
  emit("context");
}

/**
 * Counts an item's rows in the prompt: its text, its audio, and the zero frame that ends it.
 * @param {Schemas["HeardTurn"]} item
 */
const rowCount = ({ tokens, frames }) => tokens.length + frames + 1;

/**
 * Draws one item of the context: a voice, a recording, or a part of a take. The prompt's rows run
 * from left to right. Bars show the model's mask: one above for text, and one below for audio.
 * @param {Schemas["HeardTurn"]} item
 * @param {number} rowsBefore
 */
function drawItem(item, rowsBefore) {
  const { turn, speaker, tokens, frames } = item;
  const name = speakerName(speaker);
  const title = turn ? `Turn ${turnNumber(turn)}, ${name}` : `The voice of ${name}`;
  const rowRange = ` rows ${rowsBefore + 1} to ${rowsBefore + rowCount(item)}`;
  const heading = make("p", {}, make("b", {}, title), make("span", "hint", rowRange));

  const text = tokens.map((token) => make("span", "token", token));
  const audio = make("span", "frames", formatCount(frames, "frame"));
  audio.style.flexBasis = `${MIN_AUDIO_REMS + frames / FRAMES_PER_REM}rem`;
  const zeroFrame = make("span", "frames zero", "zero frame");
  const columns = make("div", "columns", ...text, audio, zeroFrame);
  return colourBySpeaker(make("div", {}, heading, columns), speaker);
}

/** @param {Schemas["NextContext"]} context */
function summarize({ rows, room, codebooks, latest }) {
  const summary =
    "The model reads rows: one for each token of text, and one for each 80 ms of sound. " +
    `These are ${rows} of the ${room} that context may take. ` +
    "The mask opens a row's one text column (bar above) " +
    `or its ${codebooks} audio columns (bar below).`;
  if (!latest) return summary;
  return (
    `${summary} The latest take's prompt had ${latest.prompt_rows} rows, ` +
    `of which ${latest.cached_rows} came from the cache.`
  );
}

function openInspector() {
  const { context } = state;
  if (!context) return;
  setText(byId("inspector-summary"), summarize(context));
  const elements = [];
  let rowsBefore = 0;
  for (const item of context.heard) {
    elements.push(drawItem(item, rowsBefore));
    rowsBefore += rowCount(item);
  }
  byId("inspector-rows").replaceChildren(...elements);
  byId("inspector", HTMLDialogElement).showModal();
}

export function setUpInspector() {
  onPress(byId("meter"), openInspector);
  onPress(byId("inspector-close"), () => byId("inspector", HTMLDialogElement).close());

  const refreshSoon = debounced(refreshContext, REFRESH_MILLISECONDS);
  on("change", refreshSoon);
  on("picked", refreshSoon);
  on("script", refreshSoon);
  let lastModel = "";
  on("status", ({ model }) => {
    if (lastModel !== model.speaking_with) refreshSoon();
    lastModel = model.speaking_with ?? "";
  });
}
