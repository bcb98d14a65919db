// The foot of the conversation: who is next, and their line, typed, recorded or dropped.
import { attempt, onPress, Refusal } from "../common/actions.js";
import { debounced, make, randomId, redraw, setText } from "../common/dom.js";
import { tabStorage } from "../common/storage.js";
import { call } from "./api.js";
import { closeCast, hasVoice } from "./cast.js";
import { commit, setDraft } from "./drafts.js";
import { byId, colourBySpeaker, letters } from "./elements.js";
import { prepareForLiveAudio } from "./queue.js";
import {
  emit,
  NOT_HERE,
  nextSpeakerId,
  on,
  pickSpeaker,
  request,
  speakerById,
  speakerName,
  state,
} from "./state.js";
import { addFiles, afterUploads, isUploading, recordTurn, uploadTurns } from "./uploads.js";

const PREVIEW_MILLISECONDS = 200; // without a key, after which the spoken form is fetched

const line = () => byId("line", HTMLTextAreaElement);
const draftKey = () => `composer ${state.id}`;

/** @type {Map<string, HTMLInputElement>} by speaker */
const choices = new Map();

/** Makes the radio button that chooses a speaker. @param {{ id: string, name: string }} speaker */
function chipFor({ id, name }) {
  const input = make("input", {
    type: "radio",
    name: "csm-speaker",
    onchange: () => pickSpeaker(id),
  });
  choices.set(id, input);
  return colourBySpeaker(make("label", "chip", input, name), id);
}

function drawSpeakers() {
  const row = byId("speakers");
  const cast = state.speakers.map(({ id, name }) => ({ id, name }));
  redraw(row, cast, () => {
    choices.clear();
    return cast.map(chipFor);
  });
  for (const [id, input] of choices) {
    input.parentElement?.classList.toggle("voiceless", !hasVoice(id));
    input.title = hasVoice(id) ? "" : "No voice yet";
  }
  const next = choices.get(nextSpeakerId());
  if (next && !next.checked) {
    next.checked = true;
    const chipLeft = next.parentElement?.offsetLeft ?? 0;
    row.scrollLeft = chipLeft - row.clientWidth / 3;
  }
  colourBySpeaker(byId("composer"), nextSpeakerId());
  const name = speakerName(nextSpeakerId());
  const question = name === "You" ? "What do you say?" : `What does ${name} say?`;
  line().placeholder = next ? question : "";
}

/** Describes how a text would be spoken, where that isn't plain. @param {string} text */
async function describeSpokenForm(text) {
  if (!text.trim()) return "";
  const answer = await call("POST /studio/preview", {}, { text }).catch(() => null);
  if (!answer) return "";
  const notes = [];
  if (letters(answer.spoken) !== letters(text)) notes.push(`Said as: ${answer.spoken}`);
  if (answer.spelt.length) {
    notes.push(`The practice model will spell out: ${answer.spelt.join(", ")}`);
  }
  return notes.join(" · ");
}

const previewSoon = debounced(async () => {
  const text = line().value;
  const description = await describeSpokenForm(text);
  if (text === line().value) setText(byId("preview"), description);
}, PREVIEW_MILLISECONDS);

/** Keeps what is typed for the next line, and fits the box and the preview to it. */
function draftChanged() {
  const { value: text, style } = line();
  tabStorage.set(draftKey(), text ? { text, picked: state.pickedSpeaker } : null);
  style.height = "auto";
  if (text && line().scrollHeight) style.height = `${line().scrollHeight}px`;
  if (!text) setText(byId("preview"), "");
  previewSoon();
}

/** Makes the typed line a turn, and has it spoken. */
async function submit() {
  const value = line().value.trim();
  const most = state.startInfo.line_characters;
  if (!value) throw new Refusal("There is no text to speak. Type a line first.");
  if (value.length > most) {
    throw new Refusal(`A line may have ${most} characters. Split it, or use Script.`);
  }
  if (state.isRestorable === false) throw new Refusal(`${NOT_HERE} Begin a new one first.`);
  if (state.isDeleted) throw new Refusal("This conversation has been deleted. Restore it first.");
  /** @type {import("./drafts.js").Address} */
  const address = { conversation: state.id, field: "line", target: randomId(6) };
  setDraft(address, {
    value,
    was: "",
    stage: "typing",
    speaker: speakerById(state.pickedSpeaker)?.id,
    problem: isUploading() ? "It waits for the recording before it." : "",
  });
  line().value = "";
  line().focus();
  pickSpeaker(null);
  closeCast();
  prepareForLiveAudio();
  await afterUploads(() => commit(address));
  emit("added");
}

/** The last suggestion, which the next one replaces unless the person has changed it. */
let suggested = "";

/** Has the language model write the next line into the box. */
async function suggest() {
  const conversation = state.id;
  const suggestButton = byId("suggest", HTMLButtonElement);
  suggestButton.disabled = true;
  setText(byId("preview"), `Writing a line. ${state.status?.chat.where ?? ""}`);
  try {
    const { text } = await request("POST /suggestion", { speaker: nextSpeakerId() });
    if (conversation !== state.id) return;
    if (suggested && line().value.endsWith(suggested)) {
      line().value = line().value.slice(0, -suggested.length).trimEnd();
    }
    suggested = text;
    emit("compose", text);
    line().focus();
  } finally {
    suggestButton.disabled = false;
    draftChanged();
  }
}

function setUpDropping() {
  const root = byId("root");
  root.ondragover = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    root.classList.add("dropping");
  };
  root.ondragleave = () => root.classList.remove("dropping");
  root.ondrop = (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    root.classList.remove("dropping");
    addFiles([...event.dataTransfer.files], {
      conversation: state.id,
      speaker: nextSpeakerId(),
      cause: line(),
    });
  };
}

export function setUpComposer() {
  line().oninput = draftChanged;
  line().onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    attempt(line(), submit);
  };
  onPress(byId("speak"), submit);
  onPress(byId("record"), () => recordTurn(nextSpeakerId(), line()));
  onPress(byId("attach"), () => uploadTurns(nextSpeakerId(), line()));
  onPress(byId("suggest"), suggest);
  on("status", ({ chat }) => {
    byId("suggest").title = `Suggest the next line. ${chat.where}`;
  });
  setUpDropping();
  on("change", drawSpeakers);
  on("context", drawSpeakers);
  on("picked", drawSpeakers);
  on("picked", draftChanged);
  on("open", () => {
    const { text = "", picked = null } = tabStorage.get(draftKey()) ?? {};
    line().value = text;
    pickSpeaker(picked);
  });
  on("compose", (text) => {
    line().value = [line().value, text].filter(Boolean).join("\n");
    draftChanged();
  });
}
