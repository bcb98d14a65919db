// Downloads the conversation, or one turn of it.
import { download } from "./api.js";
import { $, count } from "./dom.js";
import { during, showDialog, toast } from "./overlays.js";
import { settled, state, within } from "./state.js";

let turn = null;

export function exportTurn(id) {
  showDialog("export");
  turn = id;
  $("export-note").textContent = `Only turn ${state.order.indexOf(id) + 1}.`;
}

export function setUpExport() {
  const { kind, pause, tracks } = $("export-form").elements;
  kind.onchange = () => {
    tracks.disabled = ["srt", "vtt", "project"].includes(kind.value);
    pause.disabled = kind.value === "project";
  };
  $("export").addEventListener("opening", () => {
    turn = null;
    const stale = [...state.needs.values()].filter(
      (why) => !["unspoken", "check"].includes(why),
    ).length;
    $("export-note").textContent = stale
      ? `${count(stale, "stale take")} will be exported as spoken, not as since edited.`
      : "Every turn is brought to the same loudness. Generated speech is watermarked.";
  });
  $("export-form").onsubmit = async (event) => {
    event.preventDefault();
    await settled();
    const options = { kind: kind.value, pause: Number(pause.value), tracks: tracks.checked };
    const file = download(within("export"), { turn, ...options });
    const notice = await during("Preparing the file…", file);
    $("export").close();
    if (notice) toast(notice, { error: true, stays: true });
  };
}
