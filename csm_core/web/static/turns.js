// The list of turns. A row is drawn anew only when what it shows has changed.
import { $, button, count } from "./dom.js";
import { unlock } from "./live.js";
import { playing, progress } from "./playback.js";
import { ask } from "./queue.js";
import { edit, on, state } from "./state.js";
import { drawRow } from "./turn-row.js";

const rows = new Map(); // by turn: its element, and what it was drawn from
let marked = [];
let queued = [];

// `changed` lists the turns that differ, unless any might.
function draw(changed) {
  const scroll = $("scroll");
  const atEnd = scroll.scrollHeight - scroll.scrollTop - scroll.clientHeight < 60;
  if (changed) for (const id of changed) update(state.turns.get(id));
  else drawAll();
  if (atEnd) scroll.scrollTop = scroll.scrollHeight;
  drawAround();
}

function drawAll() {
  const list = $("turns");
  const focused = document.activeElement;
  for (const [id, row] of rows) if (!state.turns.has(id)) (rows.delete(id), row.element.remove());
  let cursor = list.firstChild;
  state.order.forEach((id, index) => {
    const row = update(state.turns.get(id));
    if (row.element === cursor) cursor = cursor.nextSibling;
    else if (row.element === cursor?.nextSibling) cursor = skip(cursor, row.element);
    else list.insertBefore(row.element, cursor);
    if (row.number !== index + 1) row.element.dataset.number = row.number = index + 1;
  });
  if (focused !== document.activeElement && focused.isConnected) focused.focus();
}

// One row has moved down: take it out of the way, rather than move all the others up.
function skip(moved, following) {
  moved.remove();
  return following.nextSibling;
}

function update(turn) {
  if (!rows.has(turn.id)) rows.set(turn.id, { element: document.createElement("li") });
  const row = rows.get(turn.id);
  const transcribing = turn.chosen in state.transcribing;
  const rest = `${state.speakers[turn.speaker]?.name} ${state.transcribing[turn.chosen]}`;
  const beingTyped = row.element.querySelector("[data-dirty]");
  if ((row.turn !== turn || row.rest !== rest) && !beingTyped) {
    drawRow(row.element, turn, transcribing);
    Object.assign(row, { turn, rest });
    if (playing.key === turn.id) showPlayback();
  }
  return row;
}

function drawAround() {
  $("welcome").hidden = state.order.length > 0;
  $("missing").hidden = !state.needs.size || Boolean(state.queue);
  $("render").textContent = `Render ${count(state.needs.size, "line")}`;
  for (const { element } of queued) delete element.dataset.queued;
  const { turn, awaited = [] } = state.queue ?? {};
  queued = [turn, ...awaited].map((id) => rows.get(id)).filter(Boolean);
  for (const row of queued) row.element.dataset.queued = row === rows.get(turn) ? "now" : "soon";
}

function showContext() {
  for (const element of marked) delete element.dataset.heard;
  const ids = state.context?.heard.map((unit) => unit.turn).filter((id) => rows.has(id)) ?? [];
  marked = ids.map((id) => {
    const { element } = rows.get(id);
    element.dataset.heard = state.context.heard.some(
      (unit) => unit.turn === id && unit.is_reference,
    )
      ? "voice"
      : "yes";
    return element;
  });
}

let frame;
function showPlayback() {
  cancelAnimationFrame(frame);
  const before = $("turns").querySelector("[aria-current]");
  const element = rows.get(playing.key)?.element;
  before?.removeAttribute("aria-current");
  before?.style.removeProperty("--to");
  if (!element) return;
  element.ariaCurrent = "true";
  if (playing.all && element !== before)
    element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  (function follow() {
    element.style.setProperty("--to", `${100 * progress()}%`);
    frame = requestAnimationFrame(follow);
  })();
}

// A row's height is known only once it has come into sight, so the end moves for a few frames.
function showEnd(frames) {
  $("scroll").scrollTop = $("scroll").scrollHeight;
  if (frames) requestAnimationFrame(() => showEnd(frames - 1));
}

export function focusText(id) {
  rows.get(id)?.element.querySelector("[contenteditable], input")?.focus();
}

export function setUpTurns() {
  const load = (title) => async () => {
    unlock();
    await edit("PUT", "example", { title });
    await ask("render");
  };
  $("examples").append(...state.examples.map((title) => button("", "play", title, load(title))));
  $("render").onclick = () => ask("render");
  on("change", draw);
  on("queue", drawAround);
  on("context", showContext);
  on("playback", showPlayback);
  on("open", () => showEnd(12));
}
