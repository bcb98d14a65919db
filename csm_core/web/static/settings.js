// Sampling, Whisper, pronunciations, the model, and the watermark check.
import { Refusal, request, upload } from "./api.js";
import { $, chooseFile } from "./dom.js";
import { during, toast } from "./overlays.js";
import { state } from "./state.js";

const LANGUAGES =
  "en ar cs da de el es fi fr he hi hu id it ja ko nl no pl pt ro ru sv th tr uk vi zh";

function parsePronunciations(text) {
  const pairs = text.split("\n").map((line, index) => {
    const [, written, said] = line.match(/^(.+?)(?:=+>?|->|→|\t|: )(.+)$/) ?? [];
    if (line.trim() && !said?.trim())
      throw new Refusal(`Write line ${index + 1} of the pronunciations as: word = how to say it`);
    return said && [written.trim(), said.trim()];
  });
  return Object.fromEntries(pairs.filter(Boolean));
}

function draw() {
  const fields = $("settings-form").elements;
  const { check, pronunciations, ...plain } = state.settings;
  for (const [name, value] of Object.entries(plain)) fields[name].value = value;
  fields.check.checked = check;
  fields.pronunciations.value = Object.entries(pronunciations)
    .map((pair) => pair.join(" = "))
    .join("\n");
  $("model-form").elements.model.value = state.model.model;
}

async function save({ target }) {
  if (!target.name || !target.reportValidity()) return;
  const read = {
    checkbox: () => target.checked,
    number: () => Number(target.value),
    textarea: () => parsePronunciations(target.value),
  };
  const changes = { [target.name]: read[target.type]?.() ?? target.value };
  state.settings = await request("PATCH", "settings", changes);
}

export function setUpSettings() {
  const names = new Intl.DisplayNames("en", { type: "language" });
  $("settings-form").elements.language.append(
    ...LANGUAGES.split(" ").map((code) => new Option(names.of(code), code)),
  );
  $("settings").addEventListener("opening", draw);
  $("settings-form").onchange = save;
  $("model-form").hidden = !state.is_owner;
  $("model-form").onsubmit = async (event) => {
    event.preventDefault();
    await request("PUT", "model", Object.fromEntries(new FormData(event.target)));
    $("settings").close();
  };
  $("detect").onclick = async () => {
    const file = await chooseFile();
    toast((await during(`Checking ${file.name}…`, upload("uploads/detect", file))).verdict);
  };
}
