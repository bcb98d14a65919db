// The foot of the conversation: who is next, and their line, typed, recorded or dropped.
import { attempt, onPress, Refusal } from "../common/actions.js";
import { debounced, make, randomId, redraw, setText } from "../common/dom.js";
import { kept } from "../common/kept.js";
import { call } from "./api.js";
import { closeCast, hasVoice } from "./cast.js";
import { commit, setDraft } from "./drafts.js";
import { coloured, letters, part } from "./parts.js";
import { prepareToHear } from "./queue.js";
import { announce, nameOf, on, pick, request, speaker, speakerOf, state } from "./state.js";
import { addFiles, afterUploads, isUploading, record, upload } from "./uploads.js";

const line = () => part("line", HTMLTextAreaElement);
const draftKey = () => `composer ${state.id}`;

/** @type {Map<string, HTMLInputElement>} by speaker */
const choices = new Map();

function drawSpeakers() {
  const cast = state.speakers.map(({ id, name }) => ({ id, name }));
  redraw(part("speakers"), cast, () => {
    choices.clear();
    return cast.map(({ id, name }) => {
      const input = make("input", { type: "radio", name: "csm-speaker", onchange: () => pick(id) });
      choices.set(id, input);
      return coloured(make("label", "chip", input, name), id);
    });
  });
  for (const [id, input] of choices) {
    input.parentElement?.classList.toggle("voiceless", !hasVoice(id));
    input.title = hasVoice(id) ? "" : "No voice yet";
  }
  const next = choices.get(speaker());
  if (next && !next.checked) {
    next.checked = true;
    part("speakers").scrollLeft =
      (next.parentElement?.offsetLeft ?? 0) - part("speakers").clientWidth / 3;
  }
  coloured(part("composer"), speaker());
  const who = nameOf(speaker()) === "You" ? "do you" : `does ${nameOf(speaker())}`;
  line().placeholder = next ? `What ${who} say?` : "";
}

const preview = debounced(async () => {
  const text = line().value;
  const answer = text.trim()
    ? await call("POST /studio/preview", {}, { text }).catch(() => null)
    : null;
  if (text !== line().value) return;
  const notes = [
    answer && letters(answer.spoken) !== letters(text) && `Said as: ${answer.spoken}`,
    answer?.spelt.length && `The practice model will spell out: ${answer.spelt.join(", ")}`,
  ];
  setText(part("preview"), notes.filter(Boolean).join(" · "));
}, 200);

function draftChanged() {
  const { value: text, style } = line();
  kept.set(draftKey(), text && { text, picked: state.picked });
  style.height = "auto";
  if (text && line().scrollHeight) style.height = `${line().scrollHeight}px`;
  if (!text) setText(part("preview"), "");
  preview();
}

async function submit() {
  const [value, most] = [line().value.trim(), state.facts.line_characters];
  if (!value) throw new Refusal("There is no text to speak. Type a line first.");
  if (value.length > most)
    throw new Refusal(`A line may have ${most} characters. Split it, or use Script.`);
  if (state.isDeleted) throw new Refusal("This conversation has been deleted. Restore it first.");
  const address = {
    conversation: state.id,
    field: /** @type {const} */ ("line"),
    target: randomId(6),
  };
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

async function suggest() {
  const [conversation, asker] = [state.id, part("suggest", HTMLButtonElement)];
  asker.disabled = true;
  setText(part("preview"), `Writing a line. ${state.status?.chat.where ?? ""}`);
  try {
    const { text } = await request("POST /suggestion", { speaker: speaker() });
    if (conversation !== state.id) return;
    if (suggested && line().value.endsWith(suggested))
      line().value = line().value.slice(0, -suggested.length).trimEnd();
    suggested = text;
    announce("compose", text);
    line().focus();
  } finally {
    asker.disabled = false;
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
  for (const event of /** @type {const} */ (["change", "context", "picked"]))
    on(event, drawSpeakers);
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
