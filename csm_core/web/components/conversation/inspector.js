// The meter of what the next line hears, and the dialog that draws the prompt itself.
import { onPress } from "../common/actions.js";
import { debounced, make, setText } from "../common/dom.js";
import { byId, colourBySpeaker, formatCount } from "./elements.js";
import { emit, nextSpeakerId, on, request, speakerName, state } from "./state.js";

let asked = 0;

async function refresh() {
  if (!state.cursor) return;
  const [own, conversation] = [++asked, state.id];
  const context = await request("GET /context", { speaker: nextSpeakerId() }).catch(
    () => state.context,
  );
  if (own !== asked || conversation !== state.id) return;
  state.context = context;
  byId("meter").hidden = !context?.rows;
  if (context) {
    Object.assign(byId("meter-bar"), { max: context.room, value: context.rows });
    setText(byId("meter-text"), `Hears ${Math.round(context.seconds)} s`);
  }
  emit("context");
}

/**
 * A column is a row of the prompt. Its mask fills the upper cell for text, and the lower for
 * audio.
 * @param {Schemas["HeardTurn"]} heard
 * @param {number} first
 */
function unit({ turn, speaker, tokens, frames }, first) {
  const title = turn
    ? `Turn ${state.order.indexOf(turn) + 1}, ${speakerName(speaker)}`
    : `The voice of ${speakerName(speaker)}`;
  const audio = make("span", "frames", formatCount(frames, "frame"));
  audio.style.flexBasis = `${4 + frames / 8}rem`;
  const columns = [
    ...tokens.map((token) => make("span", "token", token)),
    audio,
    make("span", "frames zero", "zero frame"),
  ];
  const rows = make("span", "hint", ` rows ${first + 1} to ${first + tokens.length + frames + 1}`);
  return colourBySpeaker(
    make("div", {}, make("p", {}, make("b", {}, title), rows), make("div", "columns", ...columns)),
    speaker,
  );
}

function inspect() {
  if (!state.context) return;
  const { heard, rows, room, codebooks, latest } = state.context;
  const cache = latest
    ? ` The latest take's prompt had ${latest.prompt_rows} rows, of which ${latest.cached_rows} came from the cache.`
    : "";
  setText(
    byId("inspector-summary"),
    `The model reads rows: one for each token of text, and one for each 80 ms of sound. These are ${rows} of the ${room} ` +
      `that context may take. The mask opens a row's one text column (bar above) or its ${codebooks} audio columns (bar below).${cache}`,
  );
  let first = 0;
  const units = heard.map((one) => {
    const element = unit(one, first);
    first += one.tokens.length + one.frames + 1;
    return element;
  });
  byId("inspector-rows").replaceChildren(...units);
  byId("inspector", HTMLDialogElement).showModal();
}

export function setUpInspector() {
  const refreshSoon = debounced(refresh, 250);
  let model = "";
  onPress(byId("meter"), inspect);
  onPress(byId("inspector-close"), () => byId("inspector", HTMLDialogElement).close());
  on("change", refreshSoon);
  on("picked", refreshSoon);
  on("script", refreshSoon);
  on("status", (status) => {
    if (model !== status.model.speaking_with) refreshSoon();
    model = status.model.speaking_with ?? "";
  });
}
