// Asks the server's queue for takes, shows how it is getting on, and plays what it makes.
import { Refusal, randomId, request } from "./api.js";
import { $, button, coloured, count, make, redraw } from "./dom.js";
import { listening, page } from "./events.js";
import { LivePlayer, isPlaying, live, silence, unlock } from "./live.js";
import { toast } from "./overlays.js";
import { pause } from "./playback.js";
import { lendQuota } from "./quota.js";
import { announce, edit, on, settled, state, within } from "./state.js";

const RETRY_MILLISECONDS = 1000;
const QUOTA_MILLISECONDS = 5000; // within which a lent quota shows
const STAGES = {
  transcribing: "Waiting for a transcript",
  speaking: "Speaking",
  checking: "Checking",
  retaking: "Retaking",
};
// Typed lines that haven't reached the server. Each has its turn's id, so it can't arrive twice.
const unsent = JSON.parse(sessionStorage.getItem("unsent") ?? "[]");
let playing = null; // the take that is being made
let lent = 0;

function asked() {
  unlock();
  pause();
  return { page, seed: $("seed").value ? Number($("seed").value) : null };
}

function lendIfMetered() {
  if (state.is_metered) (lendQuota(), (lent = Date.now()));
}

// `path` is that of a route that queues turns.
export async function ask(path, fields = {}) {
  const [id, body] = [state.id, { ...asked(), ...fields }];
  await Promise.all([settled(), listening()]); // so that it speaks the text as it has been edited
  await request("POST", within(path, {}, id), body);
  lendIfMetered();
}

export function speakLine(text, speaker) {
  unsent.push({ conversation: state.id, line: { ...asked(), text, speaker, turn: randomId(6) } });
  sessionStorage.setItem("unsent", JSON.stringify(unsent));
  if (unsent.length === 1) sendLines();
}

async function sendLines() {
  while (unsent.length) {
    const [{ conversation, line }] = unsent;
    try {
      await listening();
      await edit("POST", "lines", line, conversation);
      lendIfMetered();
      $("scroll").scrollTop = $("scroll").scrollHeight;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (!error.status || [502, 503, 504].includes(error.status)) {
        unsent[0].isLate = true;
        draw();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
        continue;
      }
      toast(error.message, { error: true });
      announce("refused", line.text);
    }
    unsent.shift();
    sessionStorage.setItem("unsent", JSON.stringify(unsent));
    draw();
  }
}

export async function stop() {
  silence();
  if (playing) playing.isSilent = true;
  if (state.queue) await request("DELETE", within("queue"));
}

function hear(sound) {
  if (playing?.run !== sound.run) playing = { run: sound.run, player: new LivePlayer() };
  playing.expected = sound.expected;
  if (!playing.isSilent) sound.pcm ? playing.player.push(sound) : playing.player.flush();
  if (!sound.pcm) playing = null;
  showProgress();
}

function describe({ stage, place }) {
  const player = stage === "speaking" && playing?.player;
  if (player?.speed)
    return `${player.seconds.toFixed(1)} s · ${player.speed.toFixed(1)}× real time`;
  return place ? `Number ${place} in the queue` : (STAGES[stage] ?? "Waiting");
}

function remainder({ turn, waiting, done, seconds_left: left }) {
  const all = done + waiting + Boolean(turn);
  const time =
    left < 90 ? `${Math.max(5, 5 * Math.round(left / 5))} s` : `${Math.round(left / 60)} min`;
  return all > 1 && `${Math.min(done + 1, all)} of ${all}${left ? ` · about ${time} left` : ""}`;
}

const [note, bar] = [make("span.hint"), make("progress", { ariaLabel: "Progress" })];

function showProgress() {
  $("stop").hidden = !state.queue && !isPlaying();
  if (!state.queue) return;
  const { turn, waiting, done } = state.queue;
  note.textContent = [describe(state.queue), remainder(state.queue)].filter(Boolean).join(" · ");
  const part = playing ? Math.min(playing.player.seconds / playing.expected, 0.95) : 0;
  if (part || done) bar.value = (done + part) / (done + waiting + Boolean(turn));
  else bar.removeAttribute("value");
}

function underWay(queue) {
  const turn = state.turns.get(queue.turn);
  if (!turn && state.is_metered && Date.now() - lent > QUOTA_MILLISECONDS) {
    const resume = button("", "play", "Resume", () => (unlock(), lendIfMetered(), draw()));
    return make(
      "div.pending",
      {},
      make("span.text", {}, `${count(queue.waiting, "line")} to speak`),
      resume,
    );
  }
  const name = turn && make("b", {}, state.speakers[turn.speaker].name);
  const row = make("div.pending", {}, name, make("span.text", {}, turn?.text), note, bar);
  return coloured(row, turn?.speaker ?? 0);
}

function draw() {
  const late = unsent[0]?.isLate ? unsent : [];
  redraw($("queue"), [
    state.queue && underWay(state.queue),
    ...late.map(({ line }) =>
      make(
        "div.pending",
        {},
        make("span.text", {}, line.text),
        make("span.hint", {}, "Not sent yet"),
      ),
    ),
  ]);
  showProgress();
  announce("queue");
}

export function setUpQueue() {
  $("stop").onclick = stop;
  live.addEventListener("quiet", showProgress);
  on("sound", hear);
  on("status", draw);
  on("open", draw);
  on("lost", () => playing?.isSilent || playing?.player.flush());
  sendLines();
}
