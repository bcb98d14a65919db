// Asks the server's speech queue for takes, shows its progress, and plays what it makes.
import { button, onPress, Refusal } from "../common/actions.js";
import { make, redraw, setText } from "../common/dom.js";
import {
  isLiveAudioPlaying,
  isUnlocked,
  LivePlayer,
  liveEvents,
  stopLiveAudio,
  unlock,
} from "../common/live.js";
import { formatCount } from "../common/values.js";
import { microphone } from "../recorder/recorder.js";
import { drafts } from "./drafts.js";
import { byId, colourBySpeaker } from "./elements.js";
import { streamReady } from "./events.js";
import { timeLeft } from "./jobs.js";
import { pause, playing } from "./playback.js";
import { startMeteredRound } from "./quota.js";
import { edit, editsFinished, on, request, speakerName, state, turnNumber } from "./state.js";

// On ZeroGPU (see quota.js), the queue is shown as paused after this long without any speech.
const QUOTA_MILLISECONDS = 5000;
const MAX_LINE_FRACTION = 0.95; // A line's progress stops here, since its length is an estimate.
const STAGE_LABELS = {
  transcribing: "Waiting for a transcript",
  waiting: "Waiting",
  speaking: "Speaking",
  checking: "Checking",
  retaking: "Retaking",
};

/**
 * @typedef {object} LiveTake A take whose sound is arriving.
 * @property {string} streamId
 * @property {LivePlayer} player
 * @property {number} expectedSeconds
 * @property {boolean} isMuted Once muted, a take stays muted until it ends.
 */

/** @type {LiveTake | null} */
let liveTake = null;
let lastActiveAt = 0; // when speech was last asked for, or seen to be under way

const progressText = make("span", "hint");
const progressBar = make("progress", { ariaLabel: "Progress" });

/** Gets ready to play a new line. A browser allows that only from a click or a key. */
export function prepareForLiveAudio() {
  unlock();
  pause();
  lastActiveAt = Date.now();
}

/**
 * Throws a Refusal if a turn's words on the screen aren't those that the server would speak.
 * @param {string} conversation
 * @param {string | undefined} turnId Without it, all turns are checked.
 */
function checkWordsAreSaved(conversation, turnId) {
  for (const draft of drafts()) {
    const target = String(draft.target);
    const isOfWords = draft.field === "text" || draft.field === "spoken";
    if (!isOfWords || draft.conversation !== conversation || !state.turns.has(target)) continue;
    if (turnId && turnId !== target) continue;
    const number = turnNumber(target);
    throw new Refusal(`Turn ${number} has words that aren't saved yet, so nothing is spoken.`);
  }
}

/**
 * Calls a route that queues turns for speech. It waits for pending edits, and refuses if words on
 * the screen are still unsaved, since the server would speak the old ones.
 * @type {typeof request}
 */
export async function requestSpeech(route, ...args) {
  const conversation = state.id;
  const parameters = /** @type {{ turn?: string } | undefined} */ (args[0]);
  prepareForLiveAudio();
  await Promise.all([editsFinished(), streamReady()]);
  checkWordsAreSaved(conversation, parameters?.turn);
  args[0] = Object.assign({ conversation }, args[0]);
  const answer = await edit(route, ...args);
  startMeteredRound();
  return answer;
}

function muteLiveTake() {
  stopLiveAudio();
  if (liveTake) liveTake.isMuted = true;
}

/** Silences the line that is playing, and cancels all that are queued in this conversation. */
export async function stopSpeaking() {
  muteLiveTake();
  if (state.queue) await request("DELETE /queue");
}

/**
 * Plays a chunk of a take, unless stored audio is playing, the microphone is on, or the browser
 * doesn't allow sound yet.
 * @param {Schemas["Sound"]} sound
 */
function playChunk(sound) {
  if (liveTake?.streamId !== sound.run) {
    liveTake = {
      streamId: sound.run,
      player: new LivePlayer(),
      expectedSeconds: sound.expected,
      isMuted: false,
    };
  }
  if (playing.key || microphone.isOn || !isUnlocked()) liveTake.isMuted = true;
  const isEnd = !sound.pcm;
  if (!liveTake.isMuted) {
    if (isEnd) liveTake.player.flush();
    else liveTake.player.push(sound);
  }
  if (isEnd) liveTake = null;
  drawProgress();
}

/** Plays what has arrived of a take whose rest won't come. */
function flushLiveTake() {
  if (liveTake && !liveTake.isMuted) liveTake.player.flush();
}

/**
 * Says what is happening to the current line. `place` is its position in the engine's queue (0 if
 * it isn't waiting there), and `beside` lists the other turns that are being worked on.
 * @param {Schemas["QueueStatus"]} queue
 */
function describeStage({ stage, place, beside }) {
  const player = liveTake?.player;
  if (stage === "speaking" && player?.speed) {
    return `${player.receivedSeconds.toFixed(1)} s · ${player.speed.toFixed(1)}× real time`;
  }
  if (beside.length) return `${beside.length + 1} at once`;
  if (place) return `Number ${place} in the queue`;
  return STAGE_LABELS[stage ?? "waiting"];
}

/** Counts all lines, spoken or not. @param {Schemas["QueueStatus"]} queue */
function totalLines({ done, waiting, beside, turn }) {
  const underWay = beside.length + (turn ? 1 : 0);
  return done + underWay + waiting;
}

/**
 * Describes the queue, as in "Checking · 2 of 5 · about 15 s left".
 * @param {Schemas["QueueStatus"]} queue
 */
function describeProgress(queue) {
  const phrases = [describeStage(queue)];
  const total = totalLines(queue);
  if (total > 1) {
    const current = Math.min(queue.done + 1, total);
    phrases.push(`${current} of ${total}`, timeLeft(queue.seconds_left));
  }
  return phrases.filter(Boolean).join(" · ");
}

/** Estimates how much of the current line has arrived. */
function lineFraction() {
  if (!liveTake) return 0;
  return Math.min(liveTake.player.receivedSeconds / liveTake.expectedSeconds, MAX_LINE_FRACTION);
}

function drawProgress() {
  const { queue } = state;
  byId("stop").hidden = !queue && !isLiveAudioPlaying();
  if (!queue) return;
  setText(progressText, describeProgress(queue));
  const total = totalLines(queue);
  const fraction = lineFraction();
  const hasBegun = fraction > 0 || queue.done > 0;
  if (total && hasBegun) progressBar.value = (queue.done + fraction) / total;
  else progressBar.removeAttribute("value"); // The bar is then indeterminate.
}

function resume() {
  prepareForLiveAudio();
  startMeteredRound();
  draw();
}

/** Makes what the row shows while lines wait for a quota. @param {number} waitingCount */
function pausedContents(waitingCount) {
  return [
    make("span", "text", `${formatCount(waitingCount, "line")} to speak`),
    button({ label: "Resume", icon: "play" }, resume),
  ];
}

/**
 * Makes what the row shows otherwise: the current line, if there is one, and the progress.
 * @param {string | undefined} name of the line's speaker
 * @param {string | undefined} text
 */
function speakingContents(name, text) {
  return [name && make("b", {}, name), make("span", "text", text), progressText, progressBar];
}

function draw() {
  const { queue } = state;
  const current = state.turns.get(queue?.turn ?? "");
  if (current) lastActiveAt = Date.now(); // Don't show a pause between a render's rounds.
  // On ZeroGPU, queued lines wait until the page starts a round for them (see quota.js).
  const isPaused = !current && state.isMetered && Date.now() - lastActiveAt > QUOTA_MILLISECONDS;
  const name = current && speakerName(current.turn.speaker);
  const text = current?.text;
  redraw(byId("queue"), [Boolean(queue), isPaused && queue?.waiting, name, text], () => {
    if (!queue) return [];
    const contents = isPaused ? pausedContents(queue.waiting) : speakingContents(name, text);
    const row = make("div", "pending", ...contents);
    return [colourBySpeaker(row, current?.turn.speaker ?? null)];
  });
  drawProgress();
}

export function setUpQueue() {
  onPress(byId("stop"), stopSpeaking);
  liveEvents.addEventListener("quiet", drawProgress);
  microphone.addEventListener("start", muteLiveTake);
  on("sound", playChunk);
  on("status", draw);
  on("change", draw);
  on("open", muteLiveTake);
  on("lost", flushLiveTake);
}
