// The speakers' names and voices.
import { $, button, coloured, make, redraw } from "./dom.js";
import { during } from "./overlays.js";
import { edit, on, state } from "./state.js";
import { library, previewButton, refreshLibrary } from "./voices.js";

function row({ name, voice: copy, own_voice: own }, speaker) {
  const [voice, ownId] = [copy?.name, own?.speaker_id ?? null];
  const rename = ({ target }) =>
    edit("PUT", `speakers/${speaker}/name`, { name: target.value }).finally(draw);
  const cast = (voice) =>
    during("Preparing the voice…", edit("PUT", `speakers/${speaker}/voice`, { voice })).finally(
      draw,
    );
  const isOwn = ownId !== null;
  const names = new Set([...library.map((one) => one.name), ...(voice ? [voice] : [])]);
  const options = [
    new Option("From their turns", ""),
    ...[...names].map((one) => new Option(one, one, false, one === voice)),
    new Option("A fine-tune's own", `own:${ownId ?? 0}`, false, isOwn),
  ];
  const known = library.find((one) => one.name === voice);
  const isLast = speaker > 0 && speaker === state.speakers.length - 1;
  const element = make(
    "div.row.member",
    {},
    make("input", {
      value: name,
      maxLength: 80,
      ariaLabel: `Name ${speaker + 1}`,
      onchange: rename,
    }),
    make(
      "select",
      { ariaLabel: `Voice ${speaker + 1}`, onchange: ({ target }) => cast(target.value) },
      options,
    ),
    known && previewButton(known),
    isLast && button(".icon", "close", `Remove ${name}`, () => edit("DELETE", "speakers/last")),
    isOwn &&
      make(
        "label.own-id",
        {},
        "Trained as speaker id",
        make("input", {
          type: "number",
          min: 0,
          max: state.limits.SPEAKER_IDS - 1,
          required: true,
          value: ownId,
          ariaLabel: `Speaker id ${speaker + 1}`,
          onchange: ({ target }) => target.reportValidity() && cast(`own:${target.valueAsNumber}`),
        }),
      ),
  );
  return coloured(element, speaker);
}

let drawn;
function draw() {
  drawn = JSON.stringify([state.speakers, library]);
  redraw($("cast-rows"), state.speakers.map(row));
  $("add-speaker").disabled = state.speakers.length === state.limits.SPEAKERS;
}

export function setUpCast() {
  const drawIfChanged = () => drawn === JSON.stringify([state.speakers, library]) || draw();
  $("cast").addEventListener("opening", refreshLibrary);
  $("add-speaker").onclick = () => edit("POST", "speakers");
  on("change", drawIfChanged);
  on("library", drawIfChanged);
}
