// The last turns of the open conversation, and the words that are being said now.
import { make, redraw } from "../common/dom.js";
import { colourBySpeaker } from "../conversation/elements.js";
import { chosenTake, speakerName, state } from "../conversation/state.js";

const SHOWN = 30; // turns

export const captions = make("div", {
  className: "captions",
  role: "log",
  ariaLabel: "Captions",
  tabIndex: 0,
});

/** @param {Schemas["TalkStatus"] | null} status */
export function drawCaptions(status) {
  const lines = state.order.slice(-SHOWN).flatMap((id) => {
    const view = state.turns.get(id);
    if (view?.turn.kind !== "speech") return [];
    const { speaker } = view.turn;
    const text = chosenTake(view)?.take.interrupted
      ? view.text.replace(/(?<=\w)$/, "—")
      : view.text;
    return [{ speaker, name: speakerName(speaker), text }];
  });
  const { answer = "", answerer = null, person = "" } = status ?? {};
  const you = state.speakers.find(({ name }) => name.toLowerCase() === "you")?.id ?? null;
  const live = [
    { speaker: answerer, name: speakerName(answerer), text: answer },
    { speaker: you, name: speakerName(you), text: person },
  ].filter(({ text }) => text);
  redraw(captions, [lines, live, !status], () => [
    !lines.length &&
      !status &&
      make("p", "hint empty", "What you both say becomes turns of the open conversation."),
    ...[...lines, ...live].map(({ speaker, name, text }, index) => {
      const kind = index < lines.length ? "" : "live";
      return colourBySpeaker(make("p", kind, make("b", {}, name), make("span", {}, text)), speaker);
    }),
  ]);
  captions.scrollTop = captions.scrollHeight;
}
