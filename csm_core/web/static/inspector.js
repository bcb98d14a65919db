// The meter of context rows, and the dialog that draws the prompt itself.
import { request } from "./api.js";
import { $, coloured, count, debounced, make } from "./dom.js";
import { announce, on, state, within } from "./state.js";

async function refresh() {
  const asked = { conversation: state.id, speaker: state.speaker };
  const context = await request("GET", within("context", { speaker: asked.speaker })).catch(
    () => null,
  );
  if (asked.conversation !== state.id || asked.speaker !== state.speaker) return;
  state.context = context;
  $("meter").hidden = !context?.rows;
  if (context) {
    const { rows, room } = context;
    $("meter").replaceChildren(
      make("progress", { value: rows, max: room, ariaHidden: "true" }),
      make("span", {}, `${rows} of ${room} rows`),
    );
    $("meter").title = $("meter").ariaLabel =
      `Context: ${rows} of ${room} rows. Inspect the prompt`;
  }
  announce("context");
}

// A column is a row of the prompt. Its mask fills the upper cell for text, and the lower for audio.
function unit({ turn, speaker, tokens, frames }, first) {
  const name = state.speakers[speaker].name;
  const title = turn ? `Turn ${state.order.indexOf(turn) + 1}, ${name}` : `The voice of ${name}`;
  const last = first + tokens.length + frames;
  const audio = make("span.frames", {}, count(frames, "frame"));
  audio.style.flexBasis = `${4 + frames / 8}rem`;
  const columns = [
    ...tokens.map((token) => make("span.token", {}, token)),
    audio,
    make("span.frames.zero", {}, "zero frame"),
  ];
  const heading = make(
    "p",
    {},
    make("b", {}, title),
    make("span.hint", {}, ` rows ${first + 1} to ${last + 1}`),
  );
  return coloured(make("div.unit", {}, heading, make("div.columns", {}, columns)), speaker);
}

function draw() {
  const { heard, rows, room, codebooks, latest } = state.context;
  const cache = latest
    ? ` The latest take's prompt had ${latest.prompt_rows} rows, of which ${latest.cached_rows} came from the cache.`
    : "";
  $("inspector-summary").textContent =
    `${rows} of the ${room} rows that context may take. The mask opens a row's one text column ` +
    `(bar above) or its ${codebooks} audio columns (bar below).${cache}`;
  let first = 0;
  const units = heard.map((one) => {
    const element = unit(one, first);
    first += one.tokens.length + one.frames + 1;
    return element;
  });
  $("inspector-rows").replaceChildren(...units);
}

export function setUpInspector() {
  const refreshSoon = debounced(refresh, 250);
  $("meter").hidden = true;
  $("inspector").addEventListener("opening", draw);
  for (const event of ["change", "draft", "model"]) on(event, refreshSoon);
}
