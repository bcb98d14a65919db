// The foot of the conversation: who is next, and their line, typed, recorded or dropped.
import { attempt, onPress, Refusal } from "../common/actions.js";
import { debounced, make, randomId, redraw, setText } from "../common/dom.js";
import { tabStorage } from "../common/storage.js";
import { haveSameLetters } from "../common/values.js";
import { call } from "./api.js";
import { closeCast, hasVoice } from "./cast.js";
import { commit, setDraft } from "./drafts.js";
import { byId, colourBySpeaker } from "./elements.js";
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

const PREVIEW_MILLISECONDS = 200; // The spoken form is fetched once typing pauses this long.

const lineBox = () => byId("line", HTMLTextAreaElement);
const storageKey = () => `composer ${state.id}`;

/** @type {Map<string, HTMLInputElement>} The radio button of each speaker, by the speaker's id. */
const radios = new Map();

/** Makes the chip with which a speaker is picked. @param {{ id: string, name: string }} speaker */
function speakerChip({ id, name }) {
  const onchange = () => pickSpeaker(id);
  const radio = make("input", { type: "radio", name: "csm-speaker", onchange });
  radios.set(id, radio);
  return colourBySpeaker(make("label", "chip", radio, name), id);
}

function drawChips() {
  const cast = state.speakers.map(({ id, name }) => ({ id, name }));
  redraw(byId("speakers"), cast, () => {
    radios.clear();
    return cast.map(speakerChip);
  });
  for (const [id, radio] of radios) {
    const isVoiceless = !hasVoice(id);
    radio.parentElement?.classList.toggle("voiceless", isVoiceless);
    radio.title = isVoiceless ? "No voice yet" : "";
  }
}

/** Checks a speaker's chip, and scrolls it into view. @param {HTMLInputElement} radio */
function checkChip(radio) {
  radio.checked = true;
  const row = byId("speakers");
  const chipLeft = radio.parentElement?.offsetLeft ?? 0;
  row.scrollLeft = chipLeft - row.clientWidth / 3;
}

function drawSpeakers() {
  drawChips();
  const speakerId = nextSpeakerId();
  const radio = radios.get(speakerId);
  if (radio && !radio.checked) checkChip(radio);
  colourBySpeaker(byId("composer"), speakerId);
  const name = speakerName(speakerId);
  const question = name === "You" ? "What do you say?" : `What does ${name} say?`;
  lineBox().placeholder = radio ? question : "";
}

/** Describes how a text would be spoken, or returns "" if as written. @param {string} text */
async function describeSpokenForm(text) {
  if (!text.trim()) return "";
  const preview = await call("POST /studio/preview", {}, { text }).catch(() => null);
  if (!preview) return "";
  const notes = [];
  if (!haveSameLetters(preview.spoken, text)) notes.push(`Said as: ${preview.spoken}`);
  if (preview.spelt.length) {
    notes.push(`The practice model will spell out: ${preview.spelt.join(", ")}`);
  }
  return notes.join(" · ");
}

const previewSoon = debounced(async () => {
  const text = lineBox().value;
  const description = await describeSpokenForm(text);
  if (text === lineBox().value) setText(byId("preview"), description);
}, PREVIEW_MILLISECONDS);

/** Stores what is typed for the next line, and fits the box and the preview to it. */
function handleLineChange() {
  const box = lineBox();
  const text = box.value;
  tabStorage.set(storageKey(), text ? { text, picked: state.pickedSpeaker } : null);
  box.style.height = "auto";
  // A box that is hidden has no height to measure.
  if (text && box.scrollHeight) box.style.height = `${box.scrollHeight}px`;
  if (!text) setText(byId("preview"), "");
  previewSoon();
}

/** Brings back the line that was being typed in this conversation, and its speaker. */
function restoreLine() {
  const { text = "", picked = null } = tabStorage.get(storageKey()) ?? {};
  lineBox().value = text;
  pickSpeaker(picked);
}

/** @param {string} text */
function appendToLine(text) {
  const box = lineBox();
  box.value = [box.value, text].filter(Boolean).join("\n");
  handleLineChange();
}

/** Throws a Refusal if this text can't become a turn now. @param {string} text */
function checkLine(text) {
  const maxLength = state.startInfo.line_characters;
  if (!text) throw new Refusal("There is no text to speak. Type a line first.");
  if (text.length > maxLength) {
    throw new Refusal(`A line may have ${maxLength} characters. Split it, or use Script.`);
  }
  const isGoneForGood = state.isRestorable === false; // It is null until the server has said.
  if (isGoneForGood) throw new Refusal(`${NOT_HERE} Begin a new one first.`);
  if (state.isDeleted) throw new Refusal("This conversation has been deleted. Restore it first.");
}

/** Makes the typed line a turn, and has it spoken. */
async function submit() {
  const box = lineBox();
  const text = box.value.trim();
  checkLine(text);
  /** @type {import("./drafts.js").Address} */
  const address = { conversation: state.id, field: "line", target: randomId() };
  // The stage "typing" holds the line back until earlier uploads are done, and `problem` shows why.
  setDraft(address, {
    value: text,
    was: "",
    stage: "typing",
    speaker: speakerById(state.pickedSpeaker)?.id,
    problem: isUploading() ? "It waits for the recording before it." : "",
  });
  box.value = "";
  box.focus();
  pickSpeaker(null); // whose event also resizes the box, and clears its preview and stored text
  closeCast();
  prepareForLiveAudio();
  await afterUploads(() => commit(address));
  emit("added");
}

let lastSuggestion = "";

/** Takes the last suggestion out of the box, unless the person has changed it. */
function removeLastSuggestion() {
  const box = lineBox();
  if (lastSuggestion && box.value.endsWith(lastSuggestion)) {
    box.value = box.value.slice(0, -lastSuggestion.length).trimEnd();
  }
}

/**
 * Returns a line for whoever is next. If that changes meanwhile, it asks for another.
 * @returns {Promise<string>}
 */
async function suggestedLine() {
  const conversation = state.id;
  const speaker = nextSpeakerId();
  const { text } = await request("POST /suggestion", { speaker });
  const isForAnother = conversation === state.id && speaker !== nextSpeakerId();
  return isForAnother ? suggestedLine() : text;
}

/** Has the language model write the next line into the box. */
async function suggest() {
  const conversation = state.id;
  const suggestButton = byId("suggest", HTMLButtonElement);
  suggestButton.disabled = true;
  setText(byId("preview"), `Writing a line. ${state.status?.chat.where ?? ""}`);
  try {
    const text = await suggestedLine();
    if (conversation !== state.id) return;
    removeLastSuggestion();
    lastSuggestion = text;
    emit("compose", text);
    lineBox().focus();
  } finally {
    suggestButton.disabled = false;
    handleLineChange();
  }
}

/** Lets files be dropped anywhere on the conversation. */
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
    const files = [...event.dataTransfer.files];
    addFiles(files, { conversation: state.id, speaker: nextSpeakerId(), cause: lineBox() });
  };
}

export function setUpComposer() {
  const box = lineBox();
  box.oninput = handleLineChange;
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    attempt(box, submit);
  };
  onPress(byId("speak"), submit);
  onPress(byId("record"), () => recordTurn(nextSpeakerId(), box));
  onPress(byId("attach"), () => uploadTurns(nextSpeakerId(), box));
  onPress(byId("suggest"), suggest);
  setUpDropping();

  on("status", ({ chat }) => {
    byId("suggest").title = `Suggest the next line. ${chat.where}`;
  });
  on("change", drawSpeakers);
  on("context", drawSpeakers);
  on("picked", drawSpeakers);
  on("picked", handleLineChange);
  on("open", restoreLine);
  on("compose", appendToLine);
}
