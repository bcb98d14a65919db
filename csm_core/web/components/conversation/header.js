// The conversation's title and address, and what stands in its place once it is deleted.
import { onPress } from "../common/actions.js";
import { make } from "../common/dom.js";
import { call } from "./api.js";
import { Field } from "./field.js";
import { restore } from "./history.js";
import { part } from "./parts.js";
import { on, open, state } from "./state.js";

/** @type {Field | undefined} */
let title;

/** The conversation that the page's address names. */
export const addressed = () => location.hash.match(/^#([0-9a-f]{12})$/)?.[1];

export function setUpHeader() {
  on("open", () => {
    title?.dispose();
    title = new Field("title", null, "Title", make("input"));
    part("title").append(title.element);
    if (addressed() !== state.id)
      history[addressed() ? "pushState" : "replaceState"](null, "", `#${state.id}`);
  });
  on("change", () => {
    title?.show(state.name, state.title);
    part("deleted").hidden = !state.isDeleted;
    part("root").classList.toggle("deleted", state.isDeleted);
    part("root").classList.toggle("loading", !state.cursor);
  });
  addEventListener("hashchange", () => open(addressed() ?? state.id));
  onPress(part("restore"), restore);
  onPress(part("begin"), async () => open(await call("POST /studio/conversations")));
}
