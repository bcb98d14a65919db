// The library of voices, and cutting a new one from a recording.
import { fileAddress, request, upload } from "./api.js";
import { $, button, chooseFile, make, redraw, waveform } from "./dom.js";
import { during, toast } from "./overlays.js";
import { pause, toggle } from "./playback.js";
import { recordWith } from "./recorder.js";
import { announce } from "./state.js";

export let library = [];
let clip; // the recording that is being trimmed

export async function refreshLibrary() {
  library = await request("GET", "voices");
  redraw($("voice-rows"), library.map(row));
  announce("library");
}

export function previewButton({ name, audio }) {
  const address = audio ? fileAddress(audio) : `studio/voices/shipped/${encodeURIComponent(name)}`;
  return button(".icon", "play", `Hear ${name}`, () => toggle(address, address));
}

function row(voice) {
  const { id, name } = voice;
  if (!id)
    return make("div.row", {}, previewButton(voice), name, make("span.hint", {}, "built in"));
  const setDeleted = (deleted) =>
    (deleted ? request("DELETE", `voices/${id}`) : request("POST", `voices/${id}/restore`)).then(
      refreshLibrary,
    );
  const rename = ({ target }) =>
    request("PUT", `voices/${id}/name`, { name: target.value }).finally(refreshLibrary);
  async function remove() {
    await setDeleted(true);
    toast(`${name} is deleted. Conversations that use it keep their copy.`, {
      action: "Undo",
      onAction: () => setDeleted(false),
    });
  }
  const field = make("input", {
    value: name,
    maxLength: 80,
    ariaLabel: `Rename ${name}`,
    onchange: rename,
  });
  return make(
    "div.row",
    {},
    previewButton(voice),
    field,
    button(".icon", "trash", `Delete ${name}`, remove),
  );
}

const fields = () => $("new-voice").elements;
const part = () => ({
  clip: clip.clip,
  start: Number(fields().start.value),
  stop: Number(fields().stop.value),
});

async function begin(file) {
  clip = await during(`Reading ${file.name}…`, upload("uploads/clip", file));
  $("new-voice").reset();
  $("new-voice").hidden = false;
  $("clip-wave").replaceChildren(waveform(clip.outline));
  fields().start.value = 0;
  fields().stop.value = (Math.ceil(clip.suggested * 10) / 10).toFixed(1);
  fields().voice.focus();
  await trimmed();
}

// The transcript must be of the part that is kept, so it is made again.
async function trimmed() {
  const [asked, { transcript }] = [part(), fields()];
  $("clip-wave").style.setProperty("--from", `${(100 * asked.start) / clip.seconds}%`);
  $("clip-wave").style.setProperty("--to", `${(100 * asked.stop) / clip.seconds}%`);
  Object.assign(transcript, { value: "", placeholder: "Listening…" });
  const heard = await request("POST", "voices/transcript", asked).finally(
    () => (transcript.placeholder = "Type what is said"),
  );
  if (!transcript.value && JSON.stringify(asked) === JSON.stringify(part()))
    transcript.value = heard;
}

async function save(event) {
  event.preventDefault();
  const { voice, transcript, consent } = fields();
  await request("POST", "voices", {
    ...part(),
    name: voice.value,
    transcript: transcript.value,
    consent: consent.checked,
  });
  $("new-voice").hidden = true;
  await refreshLibrary();
  toast(`${voice.value} is saved. Give it to a speaker under Cast.`);
}

export function setUpVoices() {
  $("voices").addEventListener("opening", refreshLibrary);
  $("voices").addEventListener("close", pause);
  recordWith($("voice-record"), begin);
  $("voice-upload").onclick = async () => begin(await chooseFile());
  fields().start.onchange = fields().stop.onchange = trimmed;
  $("clip-play").onclick = () =>
    toggle("clip", fileAddress(clip.clip), { from: part().start, to: part().stop });
  $("new-voice").onsubmit = save;
}
