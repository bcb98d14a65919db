// Everything else that can be done to a turn.
import { fileAddress, save } from "./api.js";
import { exportTurn } from "./export.js";
import { menu, toast } from "./overlays.js";
import { playFrom, pause } from "./playback.js";
import { ask } from "./queue.js";
import { chosenTake, edit, state } from "./state.js";
import { spokenField } from "./turn-row.js";
import { focusText } from "./turns.js";

export function openTurnMenu(anchor, turn, row) {
  const [take, index, isSpeech] = [
    chosenTake(turn),
    state.order.indexOf(turn.id),
    turn.kind === "speech",
  ];
  const change = (method, what, fields) => () => edit(method, `turns/${turn.id}/${what}`, fields);
  const toggle = (where, included) => [
    `${included ? "Leave out of" : "Put back in"} the ${where}`,
    change("PUT", "inclusion", { where, included: !included }),
  ];
  const insert =
    (below, kind = "speech") =>
    async () => {
      await edit("POST", "turns", { beside: turn.id, below, kind });
      focusText(state.order[state.order.indexOf(turn.id) + (below ? 1 : -1)]);
    };
  const others = state.speakers.map(
    ({ name }, speaker) =>
      speaker !== turn.speaker && [name, change("PUT", "speaker", { speaker })],
  );

  function overrule() {
    if (!row.querySelector('[aria-label="Said as"]'))
      row.querySelector(".body").append(spokenField(turn));
    row.querySelector('[aria-label="Said as"]').focus();
  }

  async function remove() {
    await edit("DELETE", `turns/${turn.id}`);
    focusText(state.order[Math.min(index, state.order.length - 1)]);
    const revision = state.revision;
    const undo = () => state.revision === revision && edit("POST", "history/undo");
    toast("Turn deleted.", { action: "Undo", onAction: undo });
  }

  menu(anchor, [
    ["Play from here", () => (pause(), playFrom(index))],
    ["Redo from here", () => ask(`turns/${turn.id}/redo`)],
    take?.generation && [
      "Reproduce this take",
      () => ask(`turns/${turn.id}/again`, { like: take.id }),
    ],
    isSpeech && ["Change how it is said", overrule],
    isSpeech && others.some(Boolean) && ["Give to…", () => menu(anchor, others)],
    [
      "Insert…",
      () =>
        menu(anchor, [
          ["A line above", insert(false)],
          ["A line below", insert(true)],
          ["A pause below", insert(true, "pause")],
          ["A stage direction below", insert(true, "direction")],
        ]),
    ],
    index > 0 && ["Move up", change("POST", "move", { by: -1 })],
    index < state.order.length - 1 && ["Move down", change("POST", "move", { by: 1 })],
    isSpeech && toggle("context", turn.in_context),
    turn.kind !== "direction" && toggle("export", turn.in_export),
    take && ["Export this turn…", () => exportTurn(turn.id)],
    take?.original && [
      "Download the original",
      () => save(fileAddress(take.original), `turn ${index + 1}.${take.original.split(".")[1]}`),
    ],
    ["Delete", remove],
  ]);
}
