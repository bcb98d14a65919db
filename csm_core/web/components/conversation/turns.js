// The list of turns. Only changed rows are redrawn, and not while the pointer is pressed.
import { button, onPress } from "../common/actions.js";
import { setText } from "../common/dom.js";
import { formatCount } from "../common/values.js";
import { closeCast } from "./cast.js";
import { byId, pixelsToEnd, scrollToEnd } from "./elements.js";
import { fractionPlayed, playing } from "./playback.js";
import { requestSpeech } from "./queue.js";
import { on, state } from "./state.js";
import { newRow } from "./turn-row.js";
import { highlightWord } from "./words.js";

const NEAR_END_PIXELS = 60; // A list that is scrolled this close to its end stays at its end.
// The animation frames for which the list is held at its end: after a new turn, and after a load.
const ADDED_FRAMES = 3;
const LOADED_FRAMES = 12;
const TAB_SWITCH_MILLISECONDS = 300; // the time allowed to switch back from the Script tab
const RELEASE_EVENTS = ["pointerup", "pointercancel", "dragend", "contextmenu", "blur"];

/** @type {Map<string, ReturnType<typeof newRow>>} The rows, by their turns' ids. */
const rows = new Map();
/** @type {Set<string> | null} The ids of the turns to redraw. Null means the whole list. */
let dirtyTurns = new Set();
let isPointerDown = false;
let sharedDependencies = ""; // JSON of the state that all rows use. A change redraws them all.

/** @param {string[] | null} ids With null, any turn may have changed, and so may their order. */
function markDirty(ids) {
  if (!ids) {
    dirtyTurns = null;
    return;
  }
  for (const id of ids) dirtyTurns?.add(id);
}

/** Draws what is marked as dirty. */
function draw() {
  const wasAtEnd = pixelsToEnd() < NEAR_END_PIXELS;
  if (!dirtyTurns) drawWholeList();
  for (const id of dirtyTurns ?? []) {
    const view = state.turns.get(id);
    if (view) rows.get(id)?.update(view);
  }
  dirtyTurns = new Set();
  drawRenderState();
  if (wasAtEnd && rows.size) scrollToEnd();
}

/** @param {string} id */
function removeRow(id) {
  const row = rows.get(id);
  rows.delete(id);
  row?.dispose();
  row?.element.remove();
}

/** Removes the rows whose turns are gone, or are now of another kind. */
function removeObsoleteRows() {
  for (const [id, row] of rows) {
    if (state.turns.get(id)?.turn.kind !== row.view.turn.kind) removeRow(id);
  }
}

/**
 * Puts a row at the current position, moving as few nodes as it can. Returns the next position's
 * occupant.
 * @param {HTMLElement} element
 * @param {ChildNode | null} occupant the node that is at the current position now
 */
function placeRow(element, occupant) {
  if (element === occupant) return element.nextSibling;
  if (element === occupant?.nextSibling) {
    // One row has moved down. Take it out of the way, rather than move all the others up.
    occupant.remove();
    return element.nextSibling;
  }
  byId("turns").insertBefore(element, occupant);
  return occupant;
}

/** Adds, removes and reorders rows to match the turns, and updates those that have changed. */
function drawWholeList() {
  const focused = document.activeElement;
  const dependencies = JSON.stringify([state.speakers, state.transcribing]);
  const areAllOutdated = dependencies !== sharedDependencies;
  sharedDependencies = dependencies;
  removeObsoleteRows();

  let occupant = byId("turns").firstChild;
  for (const [index, id] of state.order.entries()) {
    const view = state.turns.get(id);
    if (!view) continue;
    const isNew = !rows.has(id);
    const row = rows.get(id) ?? newRow(view);
    if (isNew || areAllOutdated || row.view !== view) row.update(view);
    rows.set(id, row);
    occupant = placeRow(row.element, occupant);
    row.setNumber(index + 1);
  }
  // A row that is moved loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
}

/** @type {Record<string, HTMLElement[]>} For each data attribute, the rows that have it. */
const markedRows = {};

/**
 * Gives some turns' rows a data attribute, and takes it from all others.
 * @param {string} attribute
 * @param {Map<string, string>} values by the turns' ids
 */
function markRows(attribute, values) {
  for (const element of markedRows[attribute] ?? []) delete element.dataset[attribute];
  markedRows[attribute] = [];
  for (const [id, value] of values) {
    const element = rows.get(id)?.element;
    if (!element) continue;
    element.dataset[attribute] = value;
    markedRows[attribute].push(element);
  }
}

/** Marks the turns that are being spoken now, and those that will be soon. */
function markQueuedTurns() {
  const { turn = null, beside = [], awaited = [] } = state.queue ?? {};
  /** @type {Map<string, string>} */
  const values = new Map();
  if (turn) values.set(turn, "now");
  for (const id of beside) values.set(id, "now");
  for (const id of awaited) values.set(id, "soon");
  markRows("queued", values);
}

/** Marks the turns in the next line's context, and among them those that define a voice. */
function markContextTurns() {
  /** @type {Map<string, string>} */
  const values = new Map();
  // A long turn is several context items. If any of them defines a voice, the turn gets "voice".
  for (const { turn, is_reference: isReference } of state.context?.heard ?? []) {
    if (!turn) continue;
    if (isReference) values.set(turn, "voice");
    else if (!values.has(turn)) values.set(turn, "yes");
  }
  markRows("heard", values);
}

/** Shows whether there are turns at all, how many lines need takes, and which are queued. */
function drawRenderState() {
  const neededCount = state.turnsNeedingTakes.size;
  byId("root").classList.toggle("empty", !state.order.length);
  byId("missing").hidden = !neededCount || Boolean(state.queue);
  setText(byId("render"), `Render ${formatCount(neededCount, "line")}`);
  markQueuedTurns();
}

let animationFrame = 0;
/** @type {HTMLElement | undefined} */
let playingElement;

/** Marks the row that is playing, and advances its waveform and word highlight at each frame. */
function drawPlayback() {
  cancelAnimationFrame(animationFrame);
  const row = rows.get(playing.key);
  const element = row?.element;
  if (element !== playingElement) {
    playingElement?.removeAttribute("aria-current");
    playingElement?.style.removeProperty("--to");
    if (playing.playsAll) element?.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }
  playingElement = element;
  highlightWord(row?.field.control);
  if (!element) return;
  element.ariaCurrent = "true";
  element.style.setProperty("--to", `${100 * fractionPlayed()}%`);
  animationFrame = requestAnimationFrame(drawPlayback);
}

/**
 * Scrolls to the end, now and at the next frames. A row's height is known only once the row has
 * come into sight, so the end moves for a while.
 * @param {number} frames
 */
function holdAtEnd(frames) {
  if (rows.size) scrollToEnd();
  if (frames) requestAnimationFrame(() => holdAtEnd(frames - 1));
}

function scrollToFirstUnspoken() {
  const id = state.order.find((turn) => state.turnsNeedingTakes.has(turn));
  if (!id) return;
  const scroll = () => rows.get(id)?.element.scrollIntoView({ block: "nearest" });
  setTimeout(scroll, TAB_SWITCH_MILLISECONDS);
}

/** @param {string[] | null} ids */
function handleChange(ids) {
  const wasEmpty = !rows.size;
  markDirty(ids);
  // A row that grew between press and release would move the button away, and swallow the click.
  if (!isPointerDown) draw();
  if (wasEmpty) holdAtEnd(LOADED_FRAMES);
}

/** Tracks whether the pointer is pressed, and draws what has waited once it is released. */
function followPointer() {
  byId("root").addEventListener("pointerdown", () => {
    isPointerDown = true;
  });
  function handleRelease() {
    if (isPointerDown) draw();
    isPointerDown = false;
  }
  // The timeout lets the click come first.
  for (const type of RELEASE_EVENTS) addEventListener(type, () => setTimeout(handleRelease));
}

/**
 * Focuses a turn's field. Without such a turn it focuses the list, which is outside any field, so
 * that Ctrl+Z undoes a deletion.
 * @param {string} id
 */
function focusTurn(id) {
  const target = rows.get(id)?.field.control ?? byId("scroll");
  target.focus();
}

/** @param {string} title */
function exampleButton(title) {
  return button({ label: title, icon: "play" }, () => requestSpeech("POST /example", { title }));
}

export function setUpTurns() {
  byId("examples").append(...state.startInfo.examples.map(exampleButton));
  onPress(byId("render"), () => {
    closeCast();
    return requestSpeech("POST /render");
  });
  followPointer();
  on("open", () => {
    for (const id of rows.keys()) removeRow(id);
  });
  on("change", handleChange);
  on("added", () => holdAtEnd(ADDED_FRAMES));
  on("script", scrollToFirstUnspoken);
  on("status", drawRenderState);
  on("context", markContextTurns);
  on("playback", drawPlayback);
  on("focus", focusTurn);
}
