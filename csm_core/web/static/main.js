// Starts the page: its styles and its parts.
import { Refusal, limits, start } from "./api.js";
import { $, make } from "./dom.js";
import { setUpDialogs, toast } from "./overlays.js";
import { openLatest, state } from "./state.js";
import { setUpCast } from "./cast.js";
import { setUpComposer } from "./composer.js";
import { setUpEvents } from "./events.js";
import { setUpExport } from "./export.js";
import { setUpHeader } from "./header.js";
import { setUpInspector } from "./inspector.js";
import { setUpKeys } from "./keys.js";
import { setUpQueue } from "./queue.js";
import { setUpScript } from "./script.js";
import { setUpSettings } from "./settings.js";
import { setUpSidebar } from "./sidebar.js";
import { setUpStatus } from "./status.js";
import { setUpTurns } from "./turns.js";
import { setUpVoices } from "./voices.js";

const STYLES = ["base", "icons", "layout", "turns"];

function loadStyle(name) {
  return new Promise((onload) => {
    const href = new URL(`${name}.css`, import.meta.url);
    document.head.append(make("link", { rel: "stylesheet", href, onload }));
  });
}

function showLost(error) {
  $("status").replaceChildren(make("p.warning", {}, error.message));
  throw error;
}

function tellOnce(notice) {
  if (localStorage.getItem("notice") !== notice) toast(notice, { error: true, stays: true });
  localStorage.setItem("notice", notice);
}

export async function mount() {
  // So no handler needs a catch of its own: whatever the server refuses is shown.
  addEventListener("unhandledrejection", (event) => {
    if (!(event.reason instanceof Refusal)) return;
    event.preventDefault();
    toast(event.reason.message, { error: true });
  });
  await Promise.all(STYLES.map(loadStyle));
  $("studio").hidden = false;
  Object.assign(state, await start().catch(showLost));
  Object.assign(limits, state.limits);
  for (const setUp of [
    ...[setUpDialogs, setUpSidebar, setUpHeader, setUpStatus, setUpTurns, setUpQueue],
    ...[setUpComposer, setUpCast, setUpVoices, setUpScript, setUpExport, setUpInspector],
    ...[setUpSettings, setUpKeys, setUpEvents],
  ]) {
    setUp();
  }
  await openLatest();
  if (state.notice) tellOnce(state.notice);
}
