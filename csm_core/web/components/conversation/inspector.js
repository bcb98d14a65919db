// The meter of what the next line hears, and the dialog that draws the prompt itself.
import { onPress } from "../common/actions.js";
import { debounced, make, setText } from "../common/dom.js";
import { coloured, count, part } from "./parts.js";
import { announce, nameOf, on, request, speaker, state } from "./state.js";

let asked = 0;

async function refresh() {
  if (!state.cursor) return;
  const [own, conversation] = [++asked, state.id];
  const context = await request("GET /context", { speaker: speaker() }).catch(() => state.context);
  if (own !== asked || conversation !== state.id) return;
  state.context = context;
  part("meter").hidden = !context?.rows;
  if (context) {
    Object.assign(part("meter-bar"), { max: context.room, value: context.rows });
    setText(part("meter-text"), `Hears ${Math.round(context.seconds)} s`);
  }
  announce("context");
}

/**
 * A column is a row of the prompt. Its mask fills the upper cell for text, and the lower for
 * audio.
 * @param {Schemas["HeardTurn"]} heard
 * @param {number} first
 */
function unit({ turn, speaker, tokens, frames }, first) {
  const title = turn
    ? `Turn ${state.order.indexOf(turn) + 1}, ${nameOf(speaker)}`
    : `The voice of ${nameOf(speaker)}`;
  const audio = make("span", "frames", count(frames, "frame"));
  audio.style.flexBasis = `${4 + frames / 8}rem`;
  const columns = [
    ...tokens.map((token) => make("span", "token", token)),
    audio,
    make("span", "frames zero", "zero frame"),
  ];
  const rows = make("span", "hint", ` rows ${first + 1} to ${first + tokens.length + frames + 1}`);
  return coloured(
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
    part("inspector-summary"),
    `The model reads rows: one for each token of text, and one for each 80 ms of sound. These are ${rows} of the ${room} ` +
      `that context may take. The mask opens a row's one text column (bar above) or its ${codebooks} audio columns (bar below).${cache}`,
  );
  let first = 0;
  const units = heard.map((one) => {
    const element = unit(one, first);
    first += one.tokens.length + one.frames + 1;
    return element;
  });
  part("inspector-rows").replaceChildren(...units);
  part("inspector", HTMLDialogElement).showModal();
}

export function setUpInspector() {
  const refreshSoon = debounced(refresh, 250);
  let model = "";
  onPress(part("meter"), inspect);
  onPress(part("inspector-close"), () => part("inspector", HTMLDialogElement).close());
  on("change", refreshSoon);
  on("picked", refreshSoon);
  on("script", refreshSoon);
  on("status", (status) => {
    if (model !== status.model.speaking_with) refreshSoon();
    model = status.model.speaking_with ?? "";
  });
}
