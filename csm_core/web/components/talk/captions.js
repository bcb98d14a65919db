// The last turns of the open conversation, and the words that are being said now.
import { make, redraw } from "../common/dom.js";
import { coloured } from "../conversation/parts.js";
import { chosenTake, nameOf, state } from "../conversation/state.js";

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
    const text = view.text + (chosenTake(view)?.take.interrupted ? "—" : "");
    return [{ speaker, name: nameOf(speaker), text }];
  });
  const live = [status?.answer, status?.person];
  redraw(captions, [lines, live], () => [
    !lines.length &&
      !status &&
      make("p", "hint empty", "What you both say becomes turns of the open conversation."),
    ...lines.map(({ speaker, name, text }) =>
      coloured(make("p", {}, make("b", {}, name), make("span", {}, text)), speaker),
    ),
    ...live.map((text) => text && make("p", "live", make("b", {}, "…"), make("span", {}, text))),
  ]);
  captions.scrollTop = captions.scrollHeight;
}
