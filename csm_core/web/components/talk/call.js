// One talk's WebSocket. It sends the microphone's sound, plays the spoken answer that comes back,
// and reports how much of the answer has played.
import { Refusal } from "../common/actions.js";
import { LivePlayer } from "../common/live.js";
import { openSocket } from "../conversation/api.js";
import { startMeteredRound } from "../conversation/quota.js";

const REPORT_MILLISECONDS = 25; // between reports of how far the answer has played
const INPUT_PAUSE_MILLISECONDS = 1000; // With no block for this long, the microphone is muted.
const MAX_BACKLOG_BYTES = 1_000_000; // With more unsent input, the connection counts as lost.
const NORMAL_CLOSURE = 1000; // a WebSocket's close code
const DROPPED = "The connection to the studio was lost. The turns so far are kept.";
const REFUSED =
  "Talk can't connect. Check that the studio is running, that you are logged in, and that any " +
  "proxy passes WebSockets on.";

/**
 * @typedef {object} Listener
 * @property {(status: Schemas["TalkStatus"]) => void} onStatus
 * @property {(message: string) => void} onTrouble
 * @property {(speed: number) => void} onSpeed Gets how fast speech arrives; 1 is real time.
 * @property {() => void} onEnd
 */

/** A connection to the studio's Talk session, which also plays that session's answers. */
export class Call {
  /** The audio context for the microphone, at whatever rate the browser likes. */
  inputContext = new AudioContext();
  #socket;
  #listener;
  #reportTimer = setInterval(() => this.#reportUnlessInputDoes(), REPORT_MILLISECONDS);
  #lastInputAt = -Infinity; // by `performance.now`
  /** @type {{ streamId: string, player: LivePlayer, reportedSamples: number } | null} */
  #answer = null;
  /** Whether the studio has paused the answer, since the person may be interrupting it. */
  #isOnHold = false;
  #hasEnded = false;

  /** @param {string} conversation @param {Listener} listener */
  constructor(conversation, listener) {
    this.#listener = listener;
    this.#socket = openSocket(conversation, this.inputContext.sampleRate);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    /** @type {Promise<void>} It is rejected with a Refusal if the socket can't be opened. */
    this.opened = new Promise((resolve, reject) => {
      this.#socket.onclose = () => {
        reject(new Refusal(REFUSED));
        this.end();
      };
      this.#socket.onopen = () => {
        this.#socket.onclose = ({ code }) => this.end(code === NORMAL_CLOSURE ? "" : DROPPED);
        resolve();
      };
    });
  }

  /**
   * Sends a block of the microphone's samples, and how far the answer had played when the block was
   * recorded. The studio tells an echo by that, so it must hold when a busy page gets blocks late.
   * @param {Int16Array<ArrayBuffer>} block
   * @param {number} time when the block ended, on the clock of `inputContext`
   */
  sendAudio(block, time) {
    this.#lastInputAt = performance.now();
    this.#reportPlayed(Math.max(this.inputContext.currentTime - time, 0));
    if (this.#socket.bufferedAmount > MAX_BACKLOG_BYTES) this.end(DROPPED);
    else if (this.#isOpen) this.#socket.send(block);
  }

  /**
   * Sends what the person has typed or pressed. That may cut the answer, so the studio is first
   * told how far the answer has played.
   * @param {Schemas["Written"] | Schemas["Pressed"]} message
   */
  send(message) {
    this.#reportPlayed();
    this.#sendJson(message);
  }

  /** Ends the call, unless it has ended. @param {string} trouble the error to show, if any */
  end(trouble = "") {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#answer?.player.pause();
    this.#reportPlayed();
    clearInterval(this.#reportTimer);
    this.#socket.onmessage = null;
    this.#socket.close();
    this.inputContext.close();
    if (trouble) this.#listener.onTrouble(trouble);
    this.#listener.onEnd();
  }

  get #isOpen() {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  /** @param {Schemas["Written"] | Schemas["Pressed"] | Schemas["Played"]} message */
  #sendJson(message) {
    if (this.#isOpen) this.#socket.send(JSON.stringify(message));
  }

  /** Reports while no input is being sent. Otherwise this could overtake blocks that are late. */
  #reportUnlessInputDoes() {
    if (performance.now() - this.#lastInputAt > INPUT_PAUSE_MILLISECONDS) this.#reportPlayed();
  }

  /** Tells the studio how far the answer has played, or had a while ago, if that is news. */
  #reportPlayed(secondsAgo = 0) {
    const answer = this.#answer;
    if (!answer) return;
    const samples = answer.player.playedSamples(secondsAgo);
    if (samples <= answer.reportedSamples) return;
    answer.reportedSamples = samples;
    this.#sendJson({ kind: "played", run: answer.streamId, samples });
  }

  /** @param {Schemas["TalkStatus" | "Signal" | "Sound" | "Trouble"]} event */
  #receive(event) {
    switch (event.kind) {
      case "status":
        this.#listener.onStatus(event);
        if (event.phase !== "hearing") this.#isOnHold = false;
        break;
      case "trouble":
        this.#listener.onTrouble(event.message);
        break;
      case "sound":
        this.#play(event);
        break;
      case "work":
        startMeteredRound();
        break;
      case "hold":
        this.#answer?.player.pause();
        this.#isOnHold = true;
        break;
      case "resume":
        this.#answer?.player.resume();
        this.#isOnHold = false;
        break;
      case "cut":
        this.#answer?.player.pause();
        this.#answer = null;
        this.#isOnHold = false;
        break;
    }
  }

  /** @param {Schemas["Sound"]} sound */
  #play(sound) {
    if (this.#answer?.streamId !== sound.run) {
      const player = new LivePlayer({ isForTalk: true });
      this.#answer = { streamId: sound.run, player, reportedSamples: 0 };
      if (this.#isOnHold) this.#answer.player.pause();
    }
    const { player } = this.#answer;
    const isEnd = !sound.pcm;
    if (isEnd) player.flush();
    else player.push(sound);
    // A speed measured on less than a second of speech is unreliable.
    if (player.receivedSeconds > 1 && player.speed) this.#listener.onSpeed(player.speed);
  }
}
