// The conversation's title and URL, and the notice that replaces a missing conversation.
import { onPress } from "../common/actions.js";
import { make, setText } from "../common/dom.js";
import { call } from "./api.js";
import { byId } from "./elements.js";
import { Field } from "./field.js";
import { restoreConversation } from "./history.js";
import { NOT_HERE, on, openConversation, request, state } from "./state.js";

const DELETED = {
  heading: "This conversation has been deleted",
  cause: "It can be restored for an hour.",
};
const UNKNOWN = {
  heading: "This conversation isn't here",
  cause: `${NOT_HERE} It may be another browser's or another login's, or it may be gone for good.`,
};

/** @type {Field | undefined} */
let titleField;

/** Returns the id of the conversation that the page's URL names, if it names one. */
export const conversationIdInUrl = () => location.hash.match(/^#([0-9a-f]{12})$/)?.[1];

/** Puts the open conversation's id in the URL. The previous URL stays for the Back button. */
function updateUrl() {
  const idInUrl = conversationIdInUrl();
  if (!idInUrl) history.replaceState(null, "", `#${state.id}`);
  else if (idInUrl !== state.id) history.pushState(null, "", `#${state.id}`);
}

function replaceTitleField() {
  titleField?.dispose();
  titleField = new Field("title", null, "Title", make("input"));
  byId("title").append(titleField.element);
}

/** Says why the conversation isn't there, as soon as that is known. */
function drawAbsence() {
  const { heading, cause } = state.isRestorable ? DELETED : UNKNOWN;
  setText(byId("deleted-heading"), heading);
  setText(byId("deleted-cause"), cause);
  byId("restore").hidden = !state.isRestorable;
  byId("deleted").hidden = !state.isDeleted || state.isRestorable === null;
}

/** Asks whether a conversation that isn't there can be restored. */
async function findCauseOfAbsence() {
  if (!state.isDeleted) {
    state.isRestorable = null;
    return;
  }
  if (state.isRestorable !== null) return;
  const { id } = state;
  // If this request fails, offer Restore anyway: pressing it will show what is wrong.
  const isRestorable = await request("GET /restorable").catch(() => true);
  if (id !== state.id || !state.isDeleted) return;
  state.isRestorable = isRestorable;
  drawAbsence();
}

function draw() {
  titleField?.show(state.name, state.title);
  drawAbsence();
  byId("root").classList.toggle("deleted", state.isDeleted);
  byId("root").classList.toggle("loading", !state.cursor);
}

async function beginConversation() {
  const id = await call("POST /studio/conversations");
  openConversation(id);
}

export function setUpHeader() {
  on("open", replaceTitleField);
  on("open", updateUrl);
  on("change", findCauseOfAbsence);
  on("change", draw);
  addEventListener("hashchange", () => openConversation(conversationIdInUrl() ?? state.id));
  onPress(byId("restore"), restoreConversation);
  onPress(byId("begin"), beginConversation);
}
