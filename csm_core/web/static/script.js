// The conversation as a script to edit, paste or open.
import { request, upload } from "./api.js";
import { $, chooseFile } from "./dom.js";
import { edit, on, within } from "./state.js";

let unsaved = false; // closing the dialog doesn't lose what was typed
let was; // the conversation's script when the typing began

const current = () => request("GET", within("script"));

export async function openScript(file) {
  [$("script-text").value, was] = await Promise.all([upload("uploads/script", file), current()]);
  unsaved = true;
  if (!$("script").open) $("script").showModal();
}

async function apply(rewording = null) {
  $("rewording").hidden = true;
  try {
    await edit("PUT", "script", { script: $("script-text").value, was, rewording });
  } catch (error) {
    if (error.status === 409) return askWhatIsMeant(error.message);
    was = await current(); // the person has been told, so applying again replaces it
    throw error;
  }
  unsaved = false;
  $("script").close();
}

function askWhatIsMeant(question) {
  $("rewording-question").textContent = question;
  $("rewording").hidden = false;
  $("script-correct").focus();
}

export function setUpScript() {
  const text = $("script-text");
  text.oninput = () => (unsaved = Boolean(text.value));
  $("script").addEventListener("opening", async () => {
    $("rewording").hidden = true;
    if (unsaved) return;
    was = await current();
    if (!unsaved) text.value = was;
  });
  $("script-open").onclick = async () => openScript(await chooseFile());
  $("script-apply").onclick = () => apply();
  $("script-correct").onclick = () => apply("correct");
  $("script-respeak").onclick = () => apply("respeak");
  on("open", () => ((unsaved = false), (text.value = "")));
}
