// Talk's controls: start and stop, the key that is held to talk, and typing.
import { attempt, button, Refusal, showMessage } from "../common/actions.js";
import { loadStyles, make, randomId, setText } from "../common/dom.js";
import { FULL_SCALE, unlock } from "../common/live.js";
import { tabStorage } from "../common/storage.js";
import { NOT_HERE, on, state } from "../conversation/state.js";
import { Call } from "./call.js";
import { captions, drawCaptions } from "./captions.js";
import { streamMicrophone } from "./microphone.js";

const SLOW_MILLISECONDS = 8000; // After thinking this long, the answer is labelled as slow.
const SLOW_REDRAW_MILLISECONDS = SLOW_MILLISECONDS + 100; // a redraw just after that, to show it
const SAVING_MILLISECONDS = 1500; // the time allowed for a typed line to show up as a turn
const NEAR_REAL_TIME = 0.95; // Below this speed, a hint explains why answers begin late.
const LEVEL_DECAY = 0.9; // The meter's level is multiplied by this with each block of input.
const TEXT_KEY = "talk text";
const PUSH_TO_TALK_KEY = "talk by key";
const PHASE_LABELS = {
  preparing: "Getting ready…",
  listening: "Listening",
  hearing: "Listening to you…",
  thinking: "Thinking…",
  speaking: "Speaking",
};
const DELETED =
  "This conversation has been deleted. Restore it under Conversation, or open another.";
const LOADING = "The speech model is still loading, and answers wait for it.";
const PRACTICE = "The practice model is speaking, and spells out the words that it doesn't know.";
const METERED =
  "On this shared GPU each answer spends some of your quota, and is spoken only once all of it " +
  "is written, so it begins some seconds later.";

/** @type {Call | null} The open call. Typing a line also opens one, with no microphone. */
let call = null;
/** @type {(() => void) | null} It switches the microphone off, and is null while that is off. */
let stopMicrophone = null;
/** @type {Schemas["TalkStatus"] | null} */
let status = null;
/** @type {{ turn: string, text: string } | null} A typed line that is sent but not saved yet. */
let pendingLine = null;
/** @type {Element[]} The messages from before the person last began to speak. */
let earlierMessages = [];
let isHolding = false; // whether Space or the "Hold to talk" button is down
let isStarting = false;
let phaseStartedAt = 0;
let answerSpeed = 0; // of the last answer, in multiples of real time

const talkButton = button({ label: "Start talking", icon: "mic", className: "primary" }, () =>
  isMicrophoneOn() ? endCall() : startTalking(),
);
const hushButton = button({ label: "Hush", icon: "stop" }, stopAnswer);
const holdButton = make("button", { type: "button", className: "hold" }, "Hold to talk");
const handsFree = make("input", { type: "checkbox", checked: !tabStorage.get(PUSH_TO_TALK_KEY) });
const phaseLabel = make("span", { className: "phase", role: "status" });
const microphoneLamp = make("span", "lamp");
const levelMeter = make("meter", { ariaLabel: "Level", max: 0.5 });
const textBox = make("input", { ariaLabel: "Say it in writing", placeholder: "Or type something" });
const engineWarning = make("p", { className: "warning", role: "status" });
const delayHint = make("p", "hint");
const modelsHint = make("p", "hint");
const controls = make(
  "div",
  { className: "controls", role: "group", ariaLabel: "Talk" },
  make("div", "row", phaseLabel, levelMeter, microphoneLamp),
  make(
    "div",
    "row",
    talkButton,
    holdButton,
    hushButton,
    make("label", {}, handsFree, "Hands free"),
  ),
  make("div", "row", textBox, button({ label: "Send" }, sendTypedLine)),
);
const root = make("div", "csm talk", captions, engineWarning, controls, delayHint, modelsHint);
controls.dataset.place = ""; // Messages appear in here (see common/actions.js).

const isVisible = () => root.offsetWidth > 0;
const isMicrophoneOn = () => stopMicrophone !== null;

/** Tells whether what the microphone picks up is sent to the studio. */
const isSendingInput = () => isMicrophoneOn() && (handsFree.checked || isHolding);

/** Returns the phase to show. The studio isn't shown as listening to a muted microphone. */
function shownPhase() {
  if (status?.phase === "listening" && !isSendingInput()) return undefined;
  return status?.phase;
}

function describePhase() {
  const phase = shownPhase();
  if (!phase)
    return isMicrophoneOn() ? "Hold Space, or the button, and talk" : "Ready when you are";
  const isSlow = phase === "thinking" && Date.now() - phaseStartedAt > SLOW_MILLISECONDS;
  return isSlow ? "Still thinking: this answer is slow…" : PHASE_LABELS[phase];
}

function describeMicrophone() {
  if (!isMicrophoneOn()) return "Microphone off";
  return isSendingInput() ? "Microphone on" : "Microphone on, muted";
}

/** Says why answers begin late, if they do. */
function describeDelay() {
  if (state.isMetered) return METERED;
  if (!answerSpeed || answerSpeed >= NEAR_REAL_TIME) return "";
  return (
    `This machine makes speech at ${answerSpeed.toFixed(1)}× real time, ` +
    "so an answer waits until it can play without a gap."
  );
}

function draw() {
  const isOn = isMicrophoneOn();
  const isAnswering = status?.phase === "thinking" || status?.phase === "speaking";
  root.dataset.phase = shownPhase() ?? "";
  setText(phaseLabel, describePhase());
  setText(talkButton, isOn ? "Stop talking" : "Start talking");
  talkButton.dataset.icon = isOn ? "stop" : "mic";
  setText(microphoneLamp, describeMicrophone());
  microphoneLamp.classList.toggle("on", isOn);
  levelMeter.hidden = !isSendingInput();
  holdButton.hidden = !isOn || handsFree.checked;
  hushButton.hidden = !isAnswering;
  setText(delayHint, describeDelay());
  drawCaptions(status);
}

/**
 * Says what Talk is waiting for, and which models it uses.
 * @param {Schemas["State"]} studioStatus
 */
function drawModels({ chat, model, transcriber }) {
  const isAway = model.state === "away"; // A remote engine can't be reached.
  const hasComeBack = engineWarning.textContent && !isAway;
  if (hasComeBack) dismissMessages();
  setText(engineWarning, isAway ? model.detail : "");
  const sentences = [
    model.state === "loading" && !model.speaking_with && LOADING,
    chat.detail && `${chat.detail}…`,
    chat.where,
    model.speaking_with === "practice" && PRACTICE,
    transcriber,
  ];
  setText(modelsHint, sentences.filter(Boolean).join(" "));
}

function dismissMessages() {
  for (const message of controls.querySelectorAll(".message")) message.remove();
}

/** Dismisses an error once the person has spoken again and is answered. @param {string} phase */
function dismissOutdatedMessages(phase) {
  if (phase === "hearing") earlierMessages = [...controls.querySelectorAll(".message")];
  if (phase !== "speaking") return;
  for (const message of earlierMessages.splice(0)) message.remove();
}

/** @type {import("./call.js").Listener} */
const callListener = {
  onStatus(newStatus) {
    if (newStatus.phase !== status?.phase) {
      phaseStartedAt = Date.now();
      dismissOutdatedMessages(newStatus.phase);
    }
    if (newStatus.phase === "thinking") setTimeout(draw, SLOW_REDRAW_MILLISECONDS);
    status = newStatus;
    draw();
  },
  onSpeed(speed) {
    answerSpeed = speed;
  },
  onTrouble(message) {
    dismissMessages();
    showMessage(controls, message);
    recoverPendingLineSoon();
  },
  onEnd() {
    stopMicrophone?.();
    call = null;
    stopMicrophone = null;
    status = null;
    isHolding = false;
    recoverPendingLineSoon();
    draw();
  },
};

/** Returns the call once it is open, and begins one if there is none. */
async function openCall() {
  if (!state.id) throw new Refusal("The studio hasn't been reached yet. Try again in a moment.");
  if (state.isRestorable === false) throw new Refusal(`${NOT_HERE} Open another.`);
  if (state.isDeleted) throw new Refusal(DELETED);
  unlock();
  call ??= new Call(state.id, callListener);
  const ownCall = call; // The call may end during the wait, and `call` is then null.
  await ownCall.opened;
  return ownCall;
}

function endCall() {
  call?.end();
}

function stopAnswer() {
  call?.send({ kind: "hush" });
}

/** Sends the microphone's sound to a call, and shows its level. @param {Call} ownCall */
async function connectMicrophone(ownCall) {
  /** @param {Int16Array<ArrayBuffer>} block @param {number} time */
  function sendInput(block, time) {
    if (!isSendingInput()) return;
    ownCall.sendAudio(block, time);
    const peak = Math.max(...block) / FULL_SCALE;
    levelMeter.value = Math.max(LEVEL_DECAY * levelMeter.value, peak);
  }
  const onUnplugged = () => ownCall.end("The microphone has been unplugged.");

  // The call may end during the browser's permission prompt, if the person leaves the tab.
  try {
    const stop = await streamMicrophone(ownCall.inputContext, sendInput, onUnplugged);
    if (call === ownCall) stopMicrophone = stop;
    else stop();
  } catch (error) {
    if (call === ownCall) throw error;
  }
}

async function startTalking() {
  if (isStarting) return;
  isStarting = true;
  try {
    const ownCall = await openCall();
    await connectMicrophone(ownCall);
  } finally {
    isStarting = false;
    draw();
  }
}

async function sendTypedLine() {
  const text = textBox.value.trim();
  const maxLength = state.startInfo.line_characters;
  if (!text) throw new Refusal("Type something to say first.");
  if (text.length > maxLength) {
    throw new Refusal(`A line may have ${maxLength} characters. Shorten it.`);
  }
  const ownCall = await openCall();
  if (textBox.value.trim() !== text) return; // A second Enter has sent it meanwhile.
  pendingLine = { turn: randomId(), text };
  ownCall.send({ kind: "typed", ...pendingLine });
  textBox.value = ""; // The copy in tabStorage stays until the line has become a turn.
}

function storeText() {
  tabStorage.set(TEXT_KEY, textBox.value);
}

/** Stops waiting for the pending line. Unless it has become a turn, it goes back into the box. */
function settlePendingLine() {
  if (!pendingLine) return;
  if (!state.turns.has(pendingLine.turn)) {
    textBox.value = `${pendingLine.text} ${textBox.value}`.trim();
  }
  storeText();
  pendingLine = null;
}

/** Puts the pending line back into the text box, unless it shows up as a turn soon. */
function recoverPendingLineSoon() {
  const line = pendingLine;
  setTimeout(() => {
    if (line === pendingLine) settlePendingLine();
  }, SAVING_MILLISECONDS);
}

/** Tells the studio that the key or the button to talk is down, or up. @param {boolean} isDown */
function setHolding(isDown) {
  if (!isMicrophoneOn() || isDown === isHolding) return;
  isHolding = isDown;
  call?.send({ kind: isDown ? "down" : "up" });
  draw();
}

/**
 * Tells whether Space should type a space in this element. In Talk's empty text box it should not.
 * @param {EventTarget | null} target
 */
function needsSpace(target) {
  if (target === textBox) return textBox.value !== "";
  return target instanceof Element && target.matches("input, textarea");
}

/** Esc stops the answer, and Space is held to talk. @param {KeyboardEvent} event */
function handleKey(event) {
  const isDown = event.type === "keydown";
  if (event.code === "Escape" && isDown) stopAnswer();
  if (event.code !== "Space" || !isMicrophoneOn()) return;
  if (needsSpace(event.target) && !isHolding) return;
  event.preventDefault();
  setHolding(isDown);
}

function setUpTextBox() {
  textBox.value = tabStorage.get(TEXT_KEY) ?? "";
  textBox.oninput = storeText;
  textBox.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) attempt(textBox, sendTypedLine);
  };
}

function setUpPushToTalk() {
  handsFree.onchange = () => {
    tabStorage.set(PUSH_TO_TALK_KEY, !handsFree.checked);
    // If the person is in mid-speech, a simulated press and release ends their turn.
    call?.send({ kind: "down" });
    call?.send({ kind: "up" });
    if (isMicrophoneOn()) talkButton.focus(); // In the checkbox, Space wouldn't be for talking.
    draw();
  };
  holdButton.onpointerdown = ({ pointerId }) => {
    holdButton.setPointerCapture(pointerId);
    setHolding(true);
  };
  holdButton.onlostpointercapture = () => setHolding(false);
  addEventListener("keydown", handleKey);
  addEventListener("keyup", handleKey);
  addEventListener("blur", () => setHolding(false));
}

/** Ends the call when Talk goes out of sight, so that the microphone is never on unseen. */
function followVisibility() {
  const observer = new ResizeObserver(() => {
    if (!isVisible()) endCall();
    draw();
  });
  observer.observe(root);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) endCall();
  });
}

function followConversation() {
  on("open", () => {
    pendingLine = null;
    endCall();
  });
  on("change", () => {
    if (pendingLine && state.turns.has(pendingLine.turn)) settlePendingLine();
    if (state.isDeleted) call?.end(DELETED);
    if (isVisible()) draw();
  });
  on("reconnected", dismissMessages);
  on("status", drawModels);
}

/**
 * Starts the component. Gradio calls this once, when it has drawn the component's element.
 * @param {HTMLElement} element
 */
export async function mount(element) {
  await loadStyles(import.meta.url, "../common/base.css", "../common/icons.css", "talk.css");
  element.append(root);
  setUpTextBox();
  setUpPushToTalk();
  followVisibility();
  followConversation();
  if (state.status) drawModels(state.status);
  draw();
}
