// Asks the server's queue for takes, shows how it is getting on, and plays what it makes.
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
import { microphone } from "../recorder/recorder.js";
import { drafts } from "./drafts.js";
import { byId, colourBySpeaker, formatCount } from "./elements.js";
import { streamReady } from "./events.js";
import { timeLeft } from "./jobs.js";
import { pause, playing } from "./playback.js";
import { lendQuota } from "./quota.js";
import { edit, on, request, runInOrder, speakerName, state } from "./state.js";

const QUOTA_MILLISECONDS = 5000; // within which a lent quota shows
const STAGES = {
  transcribing: "Waiting for a transcript",
  waiting: "Waiting",
  speaking: "Speaking",
  checking: "Checking",
  retaking: "Retaking",
};
/** @type {{ run: string, player: LivePlayer, expected: number, isSilent?: boolean } | null} */
let coming = null; // the take that is being made
let asked = 0;

/** From a click or a key, which is when a browser lets sound start. */
export function prepareForLiveAudio() {
  unlock();
  pause();
  asked = Date.now();
}

/**
 * For a route that queues turns. It speaks them as they read here, or not at all.
 * @type {typeof request}
 */
export async function requestSpeech(route, ...given) {
  const conversation = state.id;
  const turn = /** @type {{ turn?: string } | undefined} */ (given[0])?.turn;
  prepareForLiveAudio();
  await Promise.all([runInOrder(async () => {}), streamReady()]);
  const unsaved = drafts().find(
    ({ field, target, ...draft }) =>
      draft.conversation === conversation &&
      ["text", "spoken"].includes(field) &&
      state.turns.has(String(target)) &&
      (!turn || turn === target),
  );
  if (unsaved) {
    const number = state.order.indexOf(String(unsaved.target)) + 1;
    throw new Refusal(`Turn ${number} has words that aren't saved yet, so nothing is spoken.`);
  }
  given[0] = Object.assign({ conversation }, given[0]);
  const answer = await edit(route, ...given);
  lendQuota();
  return answer;
}

function hush() {
  stopLiveAudio();
  if (coming) coming.isSilent = true;
}

export async function stopSpeaking() {
  hush();
  if (state.queue) await request("DELETE /queue");
}

/** @param {Schemas["Sound"]} sound */
function hear(sound) {
  if (coming?.run !== sound.run)
    coming = { run: sound.run, player: new LivePlayer(), expected: sound.expected };
  coming.isSilent ||= Boolean(playing.key) || microphone.isOn || !isUnlocked();
  if (!coming.isSilent && sound.pcm) coming.player.push(sound);
  else if (!coming.isSilent) coming.player.flush();
  if (!sound.pcm) coming = null;
  showProgress();
}

/** @param {Schemas["QueueStatus"]} queue */
function describe({ stage, place, beside }) {
  const player = stage === "speaking" ? coming?.player : null;
  if (player?.speed)
    return `${player.seconds.toFixed(1)} s · ${player.speed.toFixed(1)}× real time`;
  if (beside.length) return `${beside.length + 1} at once`;
  return place ? `Number ${place} in the queue` : STAGES[stage ?? "waiting"];
}

/** @param {Schemas["QueueStatus"]} queue @param {number} all */
function remainder({ done, seconds_left: left }, all) {
  if (all < 2) return "";
  return [`${Math.min(done + 1, all)} of ${all}`, timeLeft(left)].filter(Boolean).join(" · ");
}

const note = make("span", "hint");
const bar = make("progress", { ariaLabel: "Progress" });

function showProgress() {
  const { queue } = state;
  byId("stop").hidden = !queue && !isLiveAudioPlaying();
  if (!queue) return;
  const all = queue.done + queue.waiting + queue.beside.length + (queue.turn ? 1 : 0);
  setText(note, [describe(queue), remainder(queue, all)].filter(Boolean).join(" · "));
  const fraction = coming ? Math.min(coming.player.seconds / coming.expected, 0.95) : 0;
  if (all && (fraction || queue.done)) bar.value = (queue.done + fraction) / all;
  else bar.removeAttribute("value");
}

function resume() {
  prepareForLiveAudio();
  lendQuota();
  draw();
}

function draw() {
  const { queue } = state;
  const view = state.turns.get(queue?.turn ?? "");
  if (view) asked = Date.now(); // A render's next event follows by itself.
  const isPaused = !view && state.isMetered && Date.now() - asked > QUOTA_MILLISECONDS;
  const [name, text] = view ? [speakerName(view.turn.speaker), view.text] : [];
  redraw(byId("queue"), [Boolean(queue), isPaused && queue?.waiting, name, text], () => {
    if (!queue) return [];
    const row = isPaused
      ? [
          make("span", "text", `${formatCount(queue.waiting, "line")} to speak`),
          button({ label: "Resume", icon: "play" }, resume),
        ]
      : [name && make("b", {}, name), make("span", "text", text), note, bar];
    return [colourBySpeaker(make("div", "pending", ...row), view?.turn.speaker ?? null)];
  });
  showProgress();
}

export function setUpQueue() {
  onPress(byId("stop"), stopSpeaking);
  liveEvents.addEventListener("quiet", showProgress);
  microphone.addEventListener("start", hush);
  on("sound", hear);
  on("status", draw);
  on("change", draw);
  on("open", hush);
  on("lost", () => coming?.isSilent || coming?.player.flush());
}
