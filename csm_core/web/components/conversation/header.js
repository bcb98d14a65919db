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

/** Returns the id of the conversation that the page's address names, if it names one. */
export const addressed = () => location.hash.match(/^#([0-9a-f]{12})$/)?.[1];

/** Gives the open conversation its address, and keeps the one before it for the Back button. */
function showAddress() {
  const before = addressed();
  if (!before) history.replaceState(null, "", `#${state.id}`);
  else if (before !== state.id) history.pushState(null, "", `#${state.id}`);
}

function replaceTitleField() {
  title?.dispose();
  title = new Field("title", null, "Title", make("input"));
  part("title").append(title.element);
}

function draw() {
  title?.show(state.name, state.title);
  part("deleted").hidden = !state.isDeleted;
  part("root").classList.toggle("deleted", state.isDeleted);
  part("root").classList.toggle("loading", !state.cursor);
}

export function setUpHeader() {
  on("open", replaceTitleField);
  on("open", showAddress);
  on("change", draw);
  addEventListener("hashchange", () => open(addressed() ?? state.id));
  onPress(part("restore"), restore);
  onPress(part("begin"), async () => open(await call("POST /studio/conversations")));
}
