// One turn in the list.
import { request } from "./api.js";
import { button, coloured, duration, make, redraw, waveform } from "./dom.js";
import { pause, playTurn, playing } from "./playback.js";
import { ask } from "./queue.js";
import { announce, chosenTake, edit, state, sync, within } from "./state.js";
import { openTurnMenu } from "./turn-menu.js";

const STALE = {
  text: "the words have changed",
  speaker: "the speaker has changed",
  voice: "the speaker's voice has changed",
  model: "the model has changed",
};

// Text that is edited in place, and saved on Enter or on leaving it. Esc puts it back.
export function editable(label, text, placeholder, save) {
  const field = make(
    "p.editable",
    { contentEditable: "plaintext-only", role: "textbox", ariaLabel: label },
    text,
  );
  field.dataset.placeholder = placeholder;
  field.oninput = () => (field.dataset.dirty = "");
  field.onkeydown = (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") field.textContent = text;
    commit();
  };
  field.onblur = commit;

  async function commit() {
    if (!("dirty" in field.dataset) || field.ariaBusy) return;
    const typed = field.innerText.trim();
    field.ariaBusy = "true";
    try {
      if (typed !== text) await save(typed, text);
      delete field.dataset.dirty;
      announce("change", null);
    } catch (error) {
      text = (await field.latest?.()) ?? text; // so that saving again replaces another tab's edit
      throw error;
    } finally {
      field.ariaBusy = null;
    }
  }
  return field;
}

export function drawRow(element, turn, transcribing) {
  element.className = `turn ${turn.kind}`;
  element.classList.toggle("left-out", !turn.in_export);
  const more = button(".icon", "more", "More for this turn", () =>
    openTurnMenu(more, turn, element),
  );
  if (turn.kind === "speech") {
    redraw(coloured(element, turn.speaker), speech(turn, transcribing, more));
  } else {
    redraw(element, [
      turn.kind === "pause" ? pauseField(turn) : textField(turn, "A stage direction"),
      more,
    ]);
  }
}

function textField(turn, placeholder) {
  const save = (text, was) => edit("PUT", `turns/${turn.id}/text`, { text, was });
  const field = editable("Text of the turn", turn.text, placeholder, save);
  field.latest = async () => (await sync(), state.turns.get(turn.id)?.text);
  return field;
}

function pauseField(turn) {
  const onchange = ({ target }) =>
    edit("PUT", `turns/${turn.id}/pause`, { seconds: Number(target.value) });
  const input = make("input", {
    type: "number",
    min: 0,
    max: state.limits.PAUSE_SECONDS,
    step: 0.1,
    value: turn.seconds,
    onchange,
  });
  return make("label", {}, "Pause for", input, "seconds");
}

function speech(turn, transcribing, more) {
  const take = chosenTake(turn);
  const recorded = take && !take.generation;
  const again = () => ask(`turns/${turn.id}/again`);
  const lead = take
    ? button(".round", "play", "Play or pause this turn", () =>
        playing.key === turn.id ? pause() : playTurn(turn),
      )
    : button(".round.hollow", "wave", "Say this line", again);
  const head = make(
    "div.head",
    {},
    make("b", {}, state.speakers[turn.speaker].name),
    turn.note && make("i", {}, turn.note),
    make("span.facts", {}, facts(turn, take)),
    make("span.heard"),
  );
  const placeholder = transcribing
    ? `Listening…${state.transcribing[turn.chosen] ? ` ${Math.round(100 * state.transcribing[turn.chosen])}%` : ""}`
    : recorded
      ? "Type what is said"
      : "Type the line";
  const body = make(
    "div.body",
    {},
    textField(turn, placeholder),
    take && sound(turn, take),
    notes(turn, take, transcribing),
  );
  const tools = make(
    "div.tools",
    {},
    take?.generation && button(".quiet", "again", "Again", again),
    more,
  );
  return [lead, head, tools, body];
}

function facts(turn, take) {
  const made = take?.generation;
  const origin = made
    ? made.model === "practice"
      ? "generated · practice model"
      : "generated"
    : "recorded";
  const checked = made && !take.pieces.some((piece) => !piece.check || piece.check.faults);
  return [
    take ? origin : "not spoken yet",
    checked && !turn.need && "checked",
    turn.need === "check" && "not checked yet",
    !turn.in_context && "left out of the context",
    !turn.in_export && "left out of the export",
  ]
    .filter(Boolean)
    .join(" · ");
}

function sound(turn, take) {
  const wave = waveform(take.outline);
  wave.style.maxWidth = `${Math.min(9 + 2.5 * take.seconds, 26)}rem`;
  wave.onclick = (event) =>
    playTurn(turn, { from: (take.seconds * event.offsetX) / wave.offsetWidth });
  const made = take.generation;
  const settings =
    made &&
    make(
      "span.hint.seed",
      { title: made.model },
      `seed ${made.seed} · temperature ${made.temperature} · top ${made.top_k}`,
    );
  return make(
    "div.sound",
    {},
    wave,
    make("span.hint", {}, duration(take.seconds)),
    flipper(turn, take),
    settings,
  );
}

function flipper(turn, take) {
  if (turn.takes.length < 2) return null;
  const index = turn.takes.indexOf(take);
  const flip = (by) => async () => {
    await edit("POST", `takes/${turn.takes.at((index + by) % turn.takes.length).id}/choose`);
    playTurn(state.turns.get(turn.id));
  };
  return make(
    "span.takes",
    {},
    button(".icon", "left", "Previous take", flip(-1)),
    `take ${index + 1} of ${turn.takes.length}`,
    button(".icon", "right", "Next take", flip(1)),
  );
}

const letters = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

export function spokenField(turn) {
  const save = (spoken) => edit("PUT", `turns/${turn.id}/spoken`, { spoken });
  return make("div.note", {}, "Said as", editable("Said as", turn.toSay, "", save));
}

function notes(turn, take, transcribing) {
  const stale = STALE[turn.need];
  const recorded = take && !take.generation;
  const retry = () => request("POST", within(`takes/${take.id}/transcribe`));
  return [
    (turn.spoken || letters(turn.toSay) !== letters(turn.text)) && spokenField(turn),
    turn.failure &&
      make("div.note.warning.failure", { role: "alert" }, `Not spoken: ${turn.failure}`),
    stale && make("div.note.warning", {}, `Stale: ${stale} since this take.`),
    recorded && take.pieces.length > 0 && excerpt(take),
    recorded &&
      !turn.text &&
      !transcribing &&
      make(
        "div.note.warning",
        {},
        "This recording needs its words.",
        button(".link", null, "Try Whisper again", retry),
      ),
    take?.failed && faults(take),
  ];
}

function excerpt(take) {
  const [piece] = take.pieces;
  const save = (text) => edit("PUT", `takes/${take.id}/excerpt`, { text });
  const label = `The model hears the first ${duration(piece.stop / 24000)}`;
  return make(
    "div.note",
    {},
    label,
    editable(label, piece.text, "Type what is said in that part", save),
  );
}

function faults(take) {
  const found = take.pieces
    .filter((piece) => piece.check?.faults)
    .map(({ text, check }) => {
      const words = text
        .split(" ")
        .flatMap((word, index) => [
          check.flagged.includes(index) ? make("mark", {}, word) : word,
          " ",
        ]);
      const heard = check.heard && ` Whisper heard: “${check.heard}”`;
      return make(
        "p",
        {},
        check.flagged.length > 0 && make("span", {}, words, make("br")),
        check.problems.join(" "),
        heard,
      );
    });
  const accept = button(".link", null, "It sounds fine", () =>
    edit("POST", `takes/${take.id}/accept`),
  );
  return make(
    "div.note.warning.faults",
    {},
    found,
    make("p", {}, "Later lines don't hear this take. ", accept),
  );
}
