// The foot of the page: who is next, and their line, typed, recorded or dropped.
import { limits, request, upload } from "./api.js";
import { $, coloured, debounced, make, redraw } from "./dom.js";
import { during, toast } from "./overlays.js";
import { speakLine } from "./queue.js";
import { recordWith } from "./recorder.js";
import { openScript } from "./script.js";
import { importProject } from "./sidebar.js";
import { announce, apply, on, state, within } from "./state.js";

export function chooseSpeaker(speaker) {
  state.picked = speaker;
  announce("draft");
}

let drawn;
function drawSpeakers() {
  if (drawn === (drawn = JSON.stringify([state.speakers, state.speaker]))) return;
  const choices = state.speakers.map(({ name }, speaker) => {
    const checked = speaker === state.speaker;
    const input = make("input", {
      type: "radio",
      name: "speaker",
      checked,
      onchange: () => chooseSpeaker(speaker),
    });
    return coloured(make("label.chip", {}, input, name), speaker);
  });
  redraw($("speakers"), choices);
  choices[state.speaker].scrollIntoView({ block: "nearest", inline: "nearest" });
  coloured($("composer"), state.speaker);
  $("line").placeholder = `What does ${state.speakers[state.speaker].name} say?`;
}

const preview = debounced(async () => {
  const text = $("line").value;
  const shown = text.trim() && text.length <= limits.LINE_CHARACTERS;
  const { spoken, spelt } = shown
    ? await request("POST", "preview", { text }).catch(() => ({}))
    : {};
  if (text !== $("line").value) return;
  const words = (some) =>
    some
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      ?.join();
  $("preview").textContent = [
    spoken && words(spoken) !== words(text) && `Said as: ${spoken}`,
    spelt?.length && `The practice model will spell out: ${spelt.join(", ")}`,
  ]
    .filter(Boolean)
    .join(" · ");
}, 200);

function draftChanged() {
  const line = $("line");
  sessionStorage.setItem("draft", line.value);
  line.style.height = "auto";
  line.style.height = `${line.scrollHeight}px`;
  if (!line.value) $("preview").textContent = "";
  preview();
}

function submit(event) {
  event.preventDefault();
  const text = $("line").value.trim();
  if (!text) return toast("There is no text to speak. Type a line first.", { error: true });
  if (text.length > limits.LINE_CHARACTERS) {
    return toast(`A line may have ${limits.LINE_CHARACTERS} characters. Split it, or use Script.`, {
      error: true,
    });
  }
  $("line").value = "";
  speakLine(text, state.picked);
  chooseSpeaker(null);
  $("line").focus();
}

async function addFile(file) {
  if (/\.(txt|md|csv|tsv)$/i.test(file.name)) return openScript(file);
  if (/\.csmstudio$/i.test(file.name)) return importProject(file);
  const { speaker, picked } = state;
  apply(await during(`Adding ${file.name}…`, upload(within("recordings", { speaker }), file)));
  if (state.picked === picked) chooseSpeaker(null);
  $("scroll").scrollTop = $("scroll").scrollHeight;
}

async function addFiles(files) {
  for (const file of files) await addFile(file);
}

export function setUpComposer() {
  const [line, studio] = [$("line"), $("studio")];
  line.value = sessionStorage.getItem("draft") ?? "";
  line.oninput = draftChanged;
  line.onkeydown = (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submit(event);
  };
  $("composer").onsubmit = submit;
  recordWith($("record"), addFile);
  $("attach").onclick = () => $("recording").click();
  $("recording").onchange = ({ target }) => {
    addFiles([...target.files]);
    target.value = "";
  };
  studio.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    studio.classList.add("dropping");
  };
  studio.ondragleave = () => studio.classList.remove("dropping");
  studio.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    studio.classList.remove("dropping");
    addFiles([...event.dataTransfer.files]);
  };
  on("change", drawSpeakers);
  on("draft", () => (drawSpeakers(), draftChanged()));
  on("refused", (text) => {
    line.value = [text, line.value].filter(Boolean).join("\n");
    draftChanged();
  });
}
