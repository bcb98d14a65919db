// Talk's controls: start and stop, the key that is held, and typing.
import { attempt, button, Refusal, showMessage } from "../common/actions.js";
import { loadStyles, make, randomId, setText } from "../common/dom.js";
import { unlock } from "../common/live.js";
import { tabStorage } from "../common/storage.js";
import { NOT_HERE, on, state } from "../conversation/state.js";
import { Call } from "./call.js";
import { captions, drawCaptions } from "./captions.js";
import { streamMicrophone } from "./microphone.js";

const SLOW_MILLISECONDS = 8000; // of thinking, after which that is said
const SAVING_MILLISECONDS = 1500; // within which a turn that was saved shows
const PHASES = {
  preparing: "Getting ready…",
  listening: "Listening",
  hearing: "Listening to you…",
  thinking: "Thinking…",
  speaking: "Speaking",
};
const DELETED =
  "This conversation has been deleted. Restore it under Conversation, or open another.";
const PRACTICE = "The practice model is speaking, and spells out the words that it doesn't know.";
const METERED =
  "On this shared GPU each answer spends some of your quota, and is spoken only once all of it " +
  "is written, so it begins some seconds later.";

/** @type {Call | null} */
let call = null;
/** @type {(() => void) | null} switches the microphone off */
let stopListening = null;
/** @type {Schemas["TalkStatus"] | null} */
let status = null;
/** @type {{ turn: string, text: string } | null} */
let sent = null;
let isHolding = false; // the key or the button, to talk
let isStarting = false;
let phaseBegan = 0;
let speed = 0; // of the last answer, in multiples of real time

const toggle = button({ label: "Start talking", icon: "mic", className: "primary" }, () =>
  stopListening ? end() : start(),
);
const hush = button({ label: "Hush", icon: "stop" }, () => call?.send({ kind: "hush" }));
const hold = make("button", { type: "button", className: "hold" }, "Hold to talk");
const handsFree = make("input", { type: "checkbox", checked: !tabStorage.get("talk by key") });
const phase = make("span", { className: "phase", role: "status" });
const lamp = make("span", "lamp");
const level = make("meter", { ariaLabel: "Level", max: 0.5 });
const text = make("input", { ariaLabel: "Say it in writing", placeholder: "Or type something" });
const away = make("p", { className: "warning", role: "status" });
const pace = make("p", "hint");
const about = make("p", "hint");
const controls = make(
  "div",
  { className: "controls", role: "group", ariaLabel: "Talk" },
  make("div", "row", phase, level, lamp),
  make("div", "row", toggle, hold, hush, make("label", {}, handsFree, "Hands free")),
  make("div", "row", text, button({ label: "Send" }, sendTyped)),
);
const root = make("div", "csm talk", captions, away, controls, pace, about);
controls.dataset.place = "";

/** Tells whether what the microphone picks up is sent to the studio. */
const isMicrophoneOpen = () => Boolean(stopListening) && (handsFree.checked || isHolding);

/** Returns the phase to show. The studio isn't shown as listening to a muted microphone. */
function shownPhase() {
  if (status?.phase === "listening" && !isMicrophoneOpen()) return undefined;
  return status?.phase;
}

function describePhase() {
  const shown = shownPhase();
  if (!shown) return stopListening ? "Hold Space, or the button, and talk" : "Ready when you are";
  const isSlow = shown === "thinking" && Date.now() - phaseBegan > SLOW_MILLISECONDS;
  return isSlow ? "Still thinking: this answer is slow…" : PHASES[shown];
}

function describeMicrophone() {
  if (!stopListening) return "Microphone off";
  return isMicrophoneOpen() ? "Microphone on" : "Microphone on, muted";
}

function describePace() {
  if (state.isMetered) return METERED;
  if (!speed || speed >= 0.95) return "";
  return (
    `This machine makes speech at ${speed.toFixed(1)}× real time, ` +
    "so an answer waits until it can play without a gap."
  );
}

function draw() {
  root.dataset.phase = shownPhase() ?? "";
  setText(phase, describePhase());
  setText(toggle, stopListening ? "Stop talking" : "Start talking");
  toggle.dataset.icon = stopListening ? "stop" : "mic";
  setText(lamp, describeMicrophone());
  lamp.classList.toggle("on", Boolean(stopListening));
  level.hidden = !isMicrophoneOpen();
  hold.hidden = !stopListening || handsFree.checked;
  hush.hidden = status?.phase !== "thinking" && status?.phase !== "speaking";
  setText(pace, describePace());
  drawCaptions(status);
}

/** Gives the line that was sent back to the box, unless its turn shows soon. */
function settleLater() {
  const awaited = sent;
  setTimeout(() => {
    if (awaited === sent) settleSent(true);
  }, SAVING_MILLISECONDS);
}

function dismiss() {
  for (const old of controls.querySelectorAll(".message")) old.remove();
}

/** Returns the call once it is open, and begins one if there is none. */
async function connect() {
  if (!state.id) throw new Refusal("The studio hasn't been reached yet. Try again in a moment.");
  if (state.isRestorable === false) throw new Refusal(`${NOT_HERE} Open another.`);
  if (state.isDeleted) throw new Refusal(DELETED);
  unlock();
  call ??= new Call(state.id, {
    onStatus(now) {
      if (now.phase !== status?.phase) phaseBegan = Date.now();
      if (now.phase === "thinking") setTimeout(draw, SLOW_MILLISECONDS + 100);
      status = now;
      draw();
    },
    onSpeed(now) {
      speed = now;
    },
    onTrouble(message) {
      dismiss();
      showMessage(controls, message);
      settleLater();
    },
    onEnd() {
      stopListening?.();
      call = null;
      stopListening = null;
      status = null;
      isHolding = false;
      settleLater();
      draw();
    },
  });
  const own = call;
  await own.opened;
  return own;
}

const end = () => call?.end();

async function start() {
  if (isStarting) return;
  isStarting = true;
  try {
    const own = await connect();
    const sendInput = (/** @type {Int16Array<ArrayBuffer>} */ block) => {
      if (!isMicrophoneOpen()) return;
      own.hear(block);
      level.value = Math.max(0.9 * level.value, Math.max(...block) / 32768);
    };
    const unplugged = () => own.end("The microphone has been unplugged.");
    const stop = await streamMicrophone(own.context, sendInput, unplugged).catch((error) => {
      if (call === own) throw error;
    });
    if (call === own) stopListening = stop ?? null;
    else stop?.(); // the tab was left while the browser was asking
  } finally {
    isStarting = false;
    draw();
  }
}

async function sendTyped() {
  const value = text.value.trim();
  const most = state.startInfo.line_characters;
  if (!value) throw new Refusal("Type something to say first.");
  if (value.length > most) throw new Refusal(`A line may have ${most} characters. Shorten it.`);
  const own = await connect();
  if (text.value.trim() !== value) return; // a second Enter has sent it
  sent = { turn: randomId(6), text: value };
  own.send({ kind: "typed", ...sent });
  text.value = "";
}

/** A line that was sent is kept until it is a turn, and else comes back to the box. */
function settleSent(hasFailed = false) {
  if (!sent || !(hasFailed || state.turns.has(sent.turn))) return;
  if (!state.turns.has(sent.turn)) text.value = `${sent.text} ${text.value}`.trim();
  tabStorage.set("talk text", text.value);
  sent = null;
}

/** @param {boolean} isDown */
function press(isDown) {
  if (!stopListening || isDown === isHolding) return;
  isHolding = isDown;
  call?.send({ kind: isDown ? "down" : "up" });
  draw();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { target, type, code } = event;
  if (code === "Escape" && type === "keydown") call?.send({ kind: "hush" });
  const isInField =
    target instanceof Element &&
    target.matches("input, textarea") &&
    (target !== text || text.value);
  if (code !== "Space" || !stopListening || (isInField && !isHolding)) return;
  event.preventDefault();
  press(type === "keydown");
}

/** Says what Talk is waiting for, and which models it uses. @param {Schemas["State"]} status */
function describeModels({ chat, model, transcriber }) {
  const isAway = model.state === "away";
  if (away.textContent && !isAway) dismiss();
  setText(away, isAway ? model.detail : "");
  const sentences = [
    chat.detail && `${chat.detail}…`,
    chat.where,
    model.speaking_with === "practice" && PRACTICE,
    transcriber,
  ];
  setText(about, sentences.filter(Boolean).join(" "));
}

/** @param {HTMLElement} element */
export async function mount(element) {
  await loadStyles(import.meta.url, "../common/base.css", "../common/icons.css", "talk.css");
  element.append(root);
  text.value = tabStorage.get("talk text") ?? "";
  text.oninput = () => tabStorage.set("talk text", text.value);
  text.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) attempt(text, sendTyped);
  };
  handsFree.onchange = () => {
    tabStorage.set("talk by key", !handsFree.checked);
    for (const kind of /** @type {const} */ (["down", "up"])) call?.send({ kind }); // ends a turn
    if (stopListening) toggle.focus(); // where Space is the talk's
    draw();
  };
  hold.onpointerdown = ({ pointerId }) => {
    hold.setPointerCapture(pointerId);
    press(true);
  };
  hold.onlostpointercapture = () => press(false);
  addEventListener("keydown", onKey);
  addEventListener("keyup", onKey);
  addEventListener("blur", () => press(false));
  // The microphone is never on unseen.
  new ResizeObserver(() => (root.offsetWidth ? draw() : end())).observe(root);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) end();
  });
  on("open", () => {
    sent = null;
    end();
  });
  on("change", () => {
    settleSent();
    if (state.isDeleted) call?.end(DELETED);
    if (root.offsetWidth) draw();
  });
  on("reconnected", dismiss);
  on("status", describeModels);
  if (state.status) describeModels(state.status);
  draw();
}
