// Everything else that can be done to a turn.
import { withFollowUpQuestion } from "../common/actions.js";
import { download, fileUrl } from "./api.js";
import { openMenu } from "./menu.js";
import { playFromTurn } from "./playback.js";
import { requestSpeech } from "./queue.js";
import {
  deleteTurns,
  exportTurns,
  inclusionItems,
  reassignmentItems,
  selectTurn,
} from "./selection.js";
import { chosenTake, edit, emit, runInOrder, state } from "./state.js";
import { trimmer, wordPicker } from "./turn-cuts.js";

/** @typedef {(view: TurnView, close: () => void) => HTMLElement} Tool which opens below its turn */

/**
 * @param {HTMLElement} anchor
 * @param {TurnView} view
 * @param {{ overrule(): void, adjustSound(): void, open(tool: Tool): void }} row which shows the fields for those
 */
export function openTurnMenu(anchor, view, row) {
  const { id: turn, kind, speaker } = view.turn;
  const [take, index, isSpeech] = [
    chosenTake(view)?.take,
    state.order.indexOf(turn),
    kind === "speech",
  ];
  const { original } = view;
  const setAside = view.turn.recorded;
  const move = (/** @type {number} */ by) => () =>
    edit("POST /turns/{turn}/move", { turn }, { by });
  /** @param {boolean} below @param {Schemas["BlankTurn"]["kind"]} [kind] */
  const insert = (below, kind) => async () => {
    await edit("POST /turns", {}, { beside: turn, below, kind });
    emit("focus", state.order[state.order.indexOf(turn) + (below ? 1 : -1)]);
  };
  const others = reassignmentItems([turn], speaker);
  const [inContext, inExport] = inclusionItems([turn]);
  const recording = take?.generation ? undefined : chosenTake(view);
  const hasWords = isSpeech && /\s/.test(view.text);
  /** @param {string} question @param {(word: number) => unknown} act */
  const pickWord = (question, act) => () =>
    runInOrder(async () => row.open((now, close) => wordPicker(now, question, act, close)));
  const speakAnew = (word = 0) =>
    withFollowUpQuestion(anchor, (meaning) =>
      requestSpeech("POST /turns/{turn}/again", { turn, word, meaning }),
    );
  /** @param {string} take @param {number} [people] */
  const splitAnew = (take, people) => () =>
    withFollowUpQuestion(anchor, (corrections) =>
      edit("POST /takes/{take}/people", { take, people, corrections }),
    );
  const findPeople = (/** @type {string} */ take) => () =>
    openMenu(anchor, [
      ["As many people as are heard", splitAnew(take)],
      ...[1, 2, 3, 4, 5, 6].map(
        (people) =>
          /** @type {import("./menu.js").Item} */ ([
            people > 1 ? `${people} people` : "1 person",
            splitAnew(take, people),
          ]),
      ),
    ]);
  const next = state.turns.get(state.order[index + 1]);
  const isNextRecorded = chosenTake(next)?.take.generation === null;
  const cuts = () =>
    openMenu(anchor, [
      hasWords && [
        "Split at a word",
        pickWord("With which word does the new turn begin?", (word) =>
          edit("POST /turns/{turn}/split", { turn, word }),
        ),
      ],
      next?.turn.kind === "speech" &&
        isNextRecorded === Boolean(recording) && [
          "Join with the next turn",
          () => edit("POST /turns/{turn}/join", { turn }),
        ],
      recording && ["Trim", () => row.open((_, close) => trimmer(recording, close))],
      recording && ["Split the whole recording anew…", findPeople(recording.take.id)],
    ]);

  openMenu(anchor, [
    ["Play from here", () => playFromTurn(turn)],
    ["Redo from here", () => requestSpeech("POST /turns/{turn}/redo", { turn })],
    take?.generation && [
      "Three more takes",
      () => requestSpeech("POST /turns/{turn}/again", { turn, takes: 3 }),
    ],
    recording && ["Speak it anew", () => speakAnew()],
    take &&
      hasWords && [
        "Redo from a word",
        pickWord("From which word on is it to be spoken anew?", speakAnew),
      ],
    isSpeech && ["Split, join or trim…", cuts],
    take?.generation &&
      !take.generation.kept && [
        "Reproduce this take",
        () => requestSpeech("POST /turns/{turn}/again", { turn, like: take.id }),
      ],
    isSpeech && ["Change how it is said", () => row.overrule()],
    isSpeech && ["Speed and level", () => row.adjustSound()],
    isSpeech && others.length > 0 && ["Give to…", () => openMenu(anchor, others)],
    [
      "Insert…",
      () =>
        openMenu(anchor, [
          ["A line above", insert(false)],
          ["A line below", insert(true)],
          ["A pause below", insert(true, "pause")],
          ["A stage direction below", insert(true, "direction")],
        ]),
    ],
    !take &&
      setAside && [
        "Go back to its recording",
        () => edit("POST /takes/{take}/choose", { take: setAside }),
      ],
    index > 0 && ["Move up", move(-1)],
    index < state.order.length - 1 && ["Move down", move(1)],
    isSpeech && inContext,
    kind !== "direction" && inExport,
    speaker &&
      recording && [
        "Make this their voice",
        () => edit("PUT /speakers/{speaker}/voice", { speaker }, { turn }),
      ],
    ["Select", () => selectTurn(turn, true)],
    take && ["Export this turn…", () => exportTurns([turn])],
    original && [
      original.is_whole_turn
        ? "Download the original"
        : "Download the uncut recording, with any removed parts",
      () => {
        const name = original.is_whole_turn ? `turn ${index + 1}` : "recording";
        return download(fileUrl(original.file), `${name}.${original.file.split(".")[1]}`);
      },
    ],
    ["Delete", () => deleteTurns([turn])],
  ]);
}
