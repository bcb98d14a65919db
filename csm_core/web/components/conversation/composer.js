// The foot of the conversation: who is next, and their line, typed, recorded or dropped.
import { attempt, onPress, Refusal } from "../common/actions.js";
import { debounced, make, randomId, redraw, setText } from "../common/dom.js";
import { kept } from "../common/kept.js";
import { call } from "./api.js";
import { closeCast, hasVoice } from "./cast.js";
import { commit, setDraft } from "./drafts.js";
import { coloured, letters, part } from "./parts.js";
import { prepareToHear } from "./queue.js";
import {
  announce,
  NOT_HERE,
  nameOf,
  on,
  pick,
  request,
  speaker,
  speakerOf,
  state,
} from "./state.js";
import { addFiles, afterUploads, isUploading, record, upload } from "./uploads.js";

const PREVIEW_MILLISECONDS = 200; // without a key, after which the spoken form is fetched

const line = () => part("line", HTMLTextAreaElement);
const draftKey = () => `composer ${state.id}`;

/** @type {Map<string, HTMLInputElement>} by speaker */
const choices = new Map();

/** Makes the radio button that chooses a speaker. @param {{ id: string, name: string }} speaker */
function chipFor({ id, name }) {
  const input = make("input", { type: "radio", name: "csm-speaker", onchange: () => pick(id) });
  choices.set(id, input);
  return coloured(make("label", "chip", input, name), id);
}

function drawSpeakers() {
  const row = part("speakers");
  const cast = state.speakers.map(({ id, name }) => ({ id, name }));
  redraw(row, cast, () => {
    choices.clear();
    return cast.map(chipFor);
  });
  for (const [id, input] of choices) {
    input.parentElement?.classList.toggle("voiceless", !hasVoice(id));
    input.title = hasVoice(id) ? "" : "No voice yet";
  }
  const next = choices.get(speaker());
  if (next && !next.checked) {
    next.checked = true;
    const chipLeft = next.parentElement?.offsetLeft ?? 0;
    row.scrollLeft = chipLeft - row.clientWidth / 3;
  }
  coloured(part("composer"), speaker());
  const name = nameOf(speaker());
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
  if (text === line().value) setText(part("preview"), description);
}, PREVIEW_MILLISECONDS);

/** Keeps what is typed for the next line, and fits the box and the preview to it. */
function draftChanged() {
  const { value: text, style } = line();
  kept.set(draftKey(), text ? { text, picked: state.picked } : null);
  style.height = "auto";
  if (text && line().scrollHeight) style.height = `${line().scrollHeight}px`;
  if (!text) setText(part("preview"), "");
  previewSoon();
}

/** Makes the typed line a turn, and has it spoken. */
async function submit() {
  const value = line().value.trim();
  const most = state.facts.line_characters;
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
    speaker: speakerOf(state.picked)?.id,
    problem: isUploading() ? "It waits for the recording before it." : "",
  });
  line().value = "";
  line().focus();
  pick(null);
  closeCast();
  prepareToHear();
  await afterUploads(() => commit(address));
  announce("added");
}

/** The last suggestion, which the next one replaces unless the person has changed it. */
let suggested = "";

/** Has the language model write the next line into the box. */
async function suggest() {
  const conversation = state.id;
  const suggestButton = part("suggest", HTMLButtonElement);
  suggestButton.disabled = true;
  setText(part("preview"), `Writing a line. ${state.status?.chat.where ?? ""}`);
  try {
    const { text } = await request("POST /suggestion", { speaker: speaker() });
    if (conversation !== state.id) return;
    if (suggested && line().value.endsWith(suggested)) {
      line().value = line().value.slice(0, -suggested.length).trimEnd();
    }
    suggested = text;
    announce("compose", text);
    line().focus();
  } finally {
    suggestButton.disabled = false;
    draftChanged();
  }
}

function setUpDropping() {
  const root = part("root");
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
      speaker: speaker(),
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
  onPress(part("speak"), submit);
  onPress(part("record"), () => record(speaker(), line()));
  onPress(part("attach"), () => upload(speaker(), line()));
  onPress(part("suggest"), suggest);
  on("status", ({ chat }) => {
    part("suggest").title = `Suggest the next line. ${chat.where}`;
  });
  setUpDropping();
  on("change", drawSpeakers);
  on("context", drawSpeakers);
  on("picked", drawSpeakers);
  on("picked", draftChanged);
  on("open", () => {
    const { text = "", picked = null } = kept.get(draftKey()) ?? {};
    line().value = text;
    pick(picked);
  });
  on("compose", (text) => {
    line().value = [line().value, text].filter(Boolean).join("\n");
    draftChanged();
  });
}
