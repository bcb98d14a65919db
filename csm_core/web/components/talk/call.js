// One talk's socket: the microphone goes up, the answer comes down, and its playing is reported.
import { Refusal } from "../common/actions.js";
import { LivePlayer } from "../common/live.js";
import { openSocket } from "../conversation/api.js";
import { lendQuota } from "../conversation/quota.js";

const REPORT_MILLISECONDS = 25;
const BACKLOG_BYTES = 1_000_000; // of the microphone, at which the connection counts as lost
const DROPPED = "The connection to the studio was lost. The turns so far are kept.";
const REFUSED =
  "Talk can't connect. Check that the studio is running, that you are logged in, and that any " +
  "proxy passes WebSockets on.";

/**
 * @typedef {object} Listener
 * @property {(status: Schemas["TalkStatus"]) => void} onStatus
 * @property {(message: string) => void} onTrouble
 * @property {(speed: number) => void} onSpeed in seconds of speech a second
 * @property {() => void} onEnd
 */

export class Call {
  /** The microphone's own, at whatever rate the browser likes. */
  context = new AudioContext();
  #socket;
  #listener;
  #timer = setInterval(() => this.#report(), REPORT_MILLISECONDS);
  /** @type {{ run: string, player: LivePlayer, reported: number } | null} */
  #answer = null;
  #isHeld = false;
  #hasEnded = false;

  /** @param {string} conversation @param {Listener} listener */
  constructor(conversation, listener) {
    this.#listener = listener;
    this.#socket = openSocket(conversation, this.context.sampleRate);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    /** @type {Promise<void>} */
    this.opened = new Promise((resolve, reject) => {
      this.#socket.onclose = () => {
        reject(new Refusal(REFUSED));
        this.end();
      };
      this.#socket.onopen = () => {
        this.#socket.onclose = ({ code }) => this.end(code === 1000 ? "" : DROPPED);
        resolve();
      };
    });
  }

  /** @param {Int16Array<ArrayBuffer>} block */
  hear(block) {
    if (this.#socket.bufferedAmount > BACKLOG_BYTES) this.end(DROPPED);
    else if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(block);
  }

  /** @param {Schemas["Written"] | Schemas["Pressed"] | Schemas["Played"]} message */
  send(message) {
    if (message.kind !== "played") this.#report();
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  end(trouble = "") {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#answer?.player.pause();
    this.#report();
    clearInterval(this.#timer);
    this.#socket.onmessage = null;
    this.#socket.close();
    this.context.close();
    if (trouble) this.#listener.onTrouble(trouble);
    this.#listener.onEnd();
  }

  #report() {
    const answer = this.#answer;
    if (!answer || answer.player.position === answer.reported) return;
    answer.reported = answer.player.position;
    this.send({ kind: "played", run: answer.run, samples: answer.reported });
  }

  /** @param {Schemas["TalkStatus" | "Signal" | "Sound" | "Trouble"]} event */
  #receive(event) {
    if (event.kind === "status") this.#listener.onStatus(event);
    if (event.kind === "trouble") this.#listener.onTrouble(event.message);
    if (event.kind === "sound") this.#play(event);
    if (event.kind === "work") lendQuota();
    if (event.kind === "hold" || event.kind === "cut") this.#answer?.player.pause();
    if (event.kind === "cut") this.#answer = null;
    if (event.kind === "resume") this.#answer?.player.resume();
    if (event.kind === "hold") this.#isHeld = true;
    if (event.kind === "status" && event.phase !== "hearing") this.#isHeld = false;
    if (event.kind === "cut" || event.kind === "resume") this.#isHeld = false;
  }

  /** @param {Schemas["Sound"]} sound */
  #play(sound) {
    if (this.#answer?.run !== sound.run) {
      this.#answer = { run: sound.run, player: new LivePlayer(), reported: 0 };
      if (this.#isHeld) this.#answer.player.pause();
    }
    const { player } = this.#answer;
    if (sound.pcm) player.push(sound);
    else player.flush();
    if (player.seconds > 1 && player.speed) this.#listener.onSpeed(player.speed);
  }
}
