// The list of turns. Only the rows that have changed are drawn, and none under a pressed pointer.
import { button, onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { closeCast } from "./cast.js";
import { byId, formatCount } from "./elements.js";
import { fractionPlayed, playing } from "./playback.js";
import { requestSpeech } from "./queue.js";
import { on, state } from "./state.js";
import { newRow } from "./turn-row.js";
import { highlightWord } from "./words.js";

/** @type {Map<string, ReturnType<typeof newRow>>} */
const rows = new Map();
/** @type {Set<string> | null} the turns that wait to be drawn; null for the whole list */
let changed = new Set();
let isPressed = false;
let around = ""; // what all rows were drawn from, beside their turns

/** @param {string[] | null} ids */
function note(ids) {
  if (!ids) changed = null;
  for (const id of ids ?? []) changed?.add(id);
  // A row that grew between press and release would move the button away, and swallow the click.
  if (!isPressed) draw();
}

function draw() {
  const scroll = byId("scroll");
  const atEnd = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 60;
  if (!changed) drawAll();
  for (const id of changed ?? []) {
    const view = state.turns.get(id);
    if (view) rows.get(id)?.update(view);
  }
  changed = new Set();
  drawAround();
  if (atEnd && rows.size) scroll.scrollTop = scroll.scrollHeight;
}

function drawAll() {
  const [list, focused, before] = [byId("turns"), document.activeElement, around];
  around = JSON.stringify([state.speakers, state.transcribing]);
  for (const [id, row] of rows)
    if (state.turns.get(id)?.turn.kind !== row.view.turn.kind) removeRow(id);
  let cursor = list.firstChild;
  state.order.forEach((id, index) => {
    const view = state.turns.get(id);
    if (!view) return;
    const row = rows.get(id) ?? newRow(view);
    if (!rows.has(id) || row.view !== view || before !== around) row.update(view);
    rows.set(id, row);
    // If one row has moved down, take it out of the way, rather than move all the others up.
    if (row.element === cursor?.nextSibling) cursor.remove();
    if (row.element === cursor || (cursor && !cursor.isConnected)) cursor = row.element.nextSibling;
    else list.insertBefore(row.element, cursor);
    if (row.number !== index + 1) row.element.dataset.number = String(index + 1);
    row.number = index + 1;
  });
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
}

/** @param {string} id */
function removeRow(id) {
  const row = rows.get(id);
  rows.delete(id);
  row?.dispose();
  row?.element.remove();
}

/** @type {Record<string, (HTMLElement | undefined)[]>} */
const marked = {};

/**
 * Gives these turns' rows a data attribute, and takes it from the others.
 * @param {string} name
 * @param {[string | null, string][]} values
 */
function mark(name, values) {
  for (const element of marked[name] ?? []) delete element?.dataset[name];
  marked[name] = values.map(([id, value]) => {
    const element = rows.get(id ?? "")?.element;
    if (element) element.dataset[name] = value;
    return element;
  });
}

function drawAround() {
  byId("root").classList.toggle("empty", !state.order.length);
  byId("missing").hidden = !state.turnsNeedingTakes.size || Boolean(state.queue);
  setText(byId("render"), `Render ${formatCount(state.turnsNeedingTakes.size, "line")}`);
  const { turn = null, beside = [], awaited = [] } = state.queue ?? {};
  mark(
    "queued",
    [turn, ...beside, ...awaited].map((id) => [id, id && awaited.includes(id) ? "soon" : "now"]),
  );
}

function showContext() {
  const heard = [...(state.context?.heard ?? [])].sort(
    (a, b) => Number(a.is_reference) - Number(b.is_reference),
  );
  mark(
    "heard",
    heard.map(({ turn, is_reference }) => [turn, is_reference ? "voice" : "yes"]),
  );
}

let frame = 0;
/** @type {HTMLElement | undefined} */
let sounding;

function showPlayback() {
  cancelAnimationFrame(frame);
  const element = rows.get(playing.key)?.element;
  if (element !== sounding) {
    sounding?.removeAttribute("aria-current");
    sounding?.style.removeProperty("--to");
    if (playing.all) element?.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }
  sounding = element;
  highlightWord(rows.get(playing.key)?.text.control);
  if (!element) return;
  element.ariaCurrent = "true";
  element.style.setProperty("--to", `${100 * fractionPlayed()}%`);
  frame = requestAnimationFrame(showPlayback);
}

/** A row's height is known only once it has come into sight, so the end moves for a few frames. */
function showEnd(frames = 3) {
  if (rows.size) byId("scroll").scrollTop = byId("scroll").scrollHeight;
  if (frames) requestAnimationFrame(() => showEnd(frames - 1));
}

export function setUpTurns() {
  const examples = state.startInfo.examples.map((title) =>
    button({ label: title, icon: "play" }, () => requestSpeech("POST /example", { title })),
  );
  byId("examples").append(...examples);
  onPress(byId("render"), () => {
    closeCast();
    return requestSpeech("POST /render");
  });
  byId("root").addEventListener("pointerdown", () => {
    isPressed = true;
  });
  for (const type of ["pointerup", "pointercancel", "dragend", "contextmenu", "blur"]) {
    addEventListener(type, () =>
      setTimeout(() => {
        if (isPressed) draw();
        isPressed = false;
      }),
    );
  }
  on("open", () => {
    for (const id of rows.keys()) removeRow(id);
  });
  on("change", (ids) => {
    const wasEmpty = !rows.size;
    note(ids);
    if (wasEmpty) showEnd(12);
  });
  on("added", () => showEnd());
  on("script", () => {
    const first = state.order.find((id) => state.turnsNeedingTakes.has(id));
    setTimeout(() => rows.get(first ?? "")?.element.scrollIntoView({ block: "nearest" }), 300); // once it is shown
  });
  on("status", drawAround);
  on("context", showContext);
  on("playback", showPlayback);
  // Outside any field, so that Ctrl+Z undoes a deletion.
  on("focus", (id) => (rows.get(id)?.text.control ?? byId("scroll")).focus());
}
