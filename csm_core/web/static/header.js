// The bar above the conversation: its title, undo, and what acts on all of it.
import { request } from "./api.js";
import { $, chooseFile } from "./dom.js";
import { menu, toast } from "./overlays.js";
import { pause, playing, toggleAll } from "./playback.js";
import { importProject } from "./sidebar.js";
import { edit, on, open, openLatest, state } from "./state.js";

export const step = (stack) => state.steps[stack] && edit("POST", `history/${stack}`);

function draw() {
  if (document.activeElement !== $("title")) $("title").value = state.title;
  for (const [stack, verb] of Object.entries({ undo: "Undo", redo: "Redo" })) {
    $(stack).disabled = !state.steps[stack];
    $(stack).title = $(stack).ariaLabel = `${verb} ${state.steps[stack] ?? ""}`.trim();
  }
  $("play-all").disabled = !state.order.some((id) => state.turns.get(id).chosen);
}

async function remove() {
  const { id: conversation, title } = state;
  await request("DELETE", `conversations/${conversation}`);
  await openLatest();
  async function onAction() {
    await request("POST", `conversations/${conversation}/restore`);
    await open(conversation);
  }
  toast(`“${title}” is deleted.`, { action: "Undo", onAction });
}

export function setUpHeader() {
  $("title").onchange = ({ target }) => edit("PUT", "title", { title: target.value });
  $("title").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    $("line").focus();
  };
  $("undo").onclick = () => step("undo");
  $("redo").onclick = () => step("redo");
  $("play-all").onclick = toggleAll;
  $("more").onclick = () =>
    menu($("more"), [
      ["Duplicate", async () => open(await request("POST", `conversations/${state.id}/duplicate`))],
      ["Import a project…", async () => importProject(await chooseFile())],
      state.order.length > 0 && ["Clear the turns", () => edit("DELETE", "turns")],
      ["Delete", remove],
    ]);
  on("change", draw);
  on("open", pause);
  on("playback", () => {
    $("play-all").dataset.icon = playing.all ? "pause" : "play";
    $("play-all").firstChild.textContent = playing.all ? "Pause" : "Play all";
  });
}
