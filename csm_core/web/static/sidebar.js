// The saved conversations.
import { request, upload } from "./api.js";
import { $, count, debounced, make, redraw } from "./dom.js";
import { during } from "./overlays.js";
import { on, open, state } from "./state.js";

function show(shown) {
  $("studio").classList.toggle("browsing", shown);
  $("menu").ariaExpanded = shown;
  if (shown) $("new").focus();
}

async function draw() {
  const found = await request("POST", "conversations/search", { words: $("search").value });
  const entries = found.map(({ id, title, turns, updated }) => {
    const day = new Date(updated * 1000).toLocaleDateString(undefined, {
      month: "short",
      day: "numeric",
    });
    const onclick = () => (show(false), open(id));
    const facts = make("small", {}, `${count(turns, "turn")} · ${day}`);
    return make(
      "button.quiet",
      { onclick, ariaCurrent: id === state.id },
      make("span", {}, title),
      facts,
    );
  });
  redraw($("saved"), entries.length ? entries : [make("p.hint", {}, "Nothing has those words.")]);
}

export async function importProject(file) {
  await open(await during(`Importing ${file.name}…`, upload("uploads/project", file)));
}

export function setUpSidebar() {
  const drawSoon = debounced(() => draw().catch(() => {}), 150); // the status line says why
  $("search").oninput = drawSoon;
  $("menu").onclick = () => show(true);
  $("studio").addEventListener(
    "pointerdown",
    ({ target }) => target.closest("#sidebar") || show(false),
  );
  $("sidebar").addEventListener(
    "keydown",
    ({ key }) => key === "Escape" && (show(false), $("menu").focus()),
  );
  $("new").onclick = async () => {
    await open(await request("POST", "conversations"));
    show(false);
    $("line").focus();
  };
  if (state.kept_days) {
    $("kept").textContent =
      `Only this browser can see your work. It is deleted after ${state.kept_days} days without a visit, so export what you want to keep.`;
  }
  on("change", drawSoon);
}
