// Records from the microphone, with none of the processing that would colour a voice.
import { button, linkButton, Refusal, showMessage } from "../common/actions.js";
import { make, saveFile, setText } from "../common/dom.js";

const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
const QUIETEST = -60; // decibels, at which the meter is empty

/** Announces "start" and "stop", so that nothing plays into a recording. */
export const microphone = Object.assign(new EventTarget(), { isOn: false });

/**
 * An iPhone's silent switch mutes Web Audio unless this is "playback", which can't record.
 * @param {string} type
 */
export function setAudioSession(type) {
  if (navigator.audioSession) navigator.audioSession.type = type;
}

/** @param {boolean} isOn */
export function setMicrophoneOn(isOn) {
  microphone.isOn = isOn;
  setAudioSession(isOn ? "play-and-record" : "playback");
  microphone.dispatchEvent(new Event(isOn ? "start" : "stop"));
}

/** @param {MediaTrackConstraints} processing @param {string} otherwise what else can be done */
export async function openMicrophone(processing = {}, otherwise = "upload a file") {
  if (!navigator.mediaDevices) {
    throw new Refusal(
      `The browser allows a microphone only on https or localhost. Go there, or ${otherwise}.`,
    );
  }
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: { ...RAW, ...processing } });
  } catch (error) {
    const cause = error instanceof Error ? error.message : error;
    throw new Refusal(
      `The microphone can't be used (${cause}). Allow it in the browser, or ${otherwise}.`,
    );
  }
}

export class Recorder {
  #title = make("b");
  #seconds = make("span", "hint seconds");
  #level = make("meter", { ariaLabel: "Level", min: 0, max: 1, high: 0.98, optimum: 0.5 });
  #done = button({ label: "Stop recording", icon: "stop", className: "primary" }, () =>
    this.stop(),
  );
  /** @type {((isKept: boolean) => void) | null} */
  #end = null;

  /** @param {string} sentence to read aloud */
  constructor(sentence) {
    const cancel = button({ label: "Cancel", className: "quiet" }, () => this.#end?.(false));
    this.element = make(
      "div",
      { className: "recorder", role: "group", ariaLabel: "Recorder", hidden: true },
      make("p", {}, this.#title, " ", make("span", "hint", "Say anything, or read this aloud:")),
      make("p", "sentence", sentence),
      make("div", "row", this.#level, this.#seconds, cancel, this.#done),
    );
    // The microphone is never on unseen: when its tab is left, what was said so far is kept.
    new ResizeObserver(() => this.element.offsetWidth || this.stop()).observe(this.element);
    addEventListener("keydown", ({ key }) => {
      const closesAnother = document.querySelector("dialog[open], :popover-open");
      if (key === "Escape" && !closesAnother) this.#end?.(false);
    });
  }

  stop() {
    this.#end?.(true);
  }

  /** Resolves when the person stops, or to null when they cancel. @param {string} title */
  async record(title) {
    if (microphone.isOn) throw new Refusal("Stop the recording that is under way first.");
    setMicrophoneOn(true);
    try {
      const stream = await openMicrophone();
      return await this.#capture(stream, title).finally(() => {
        for (const track of stream.getTracks()) track.stop();
      });
    } finally {
      setMicrophoneOn(false);
    }
  }

  /** @param {MediaStream} stream @param {string} title */
  async #capture(stream, title) {
    const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 });
    /** @type {Promise<Blob>} */
    const recorded = new Promise((resolve) =>
      recorder.addEventListener("dataavailable", ({ data }) => resolve(data)),
    );
    /** @type {Promise<boolean>} */
    const ended = new Promise((resolve) => {
      this.#end = resolve;
    });
    recorder.onstop = () => this.stop(); // the microphone has been unplugged
    recorder.start();
    const release = guardAgainstLeaving();
    const stopMeter = this.#showLevel(stream);
    setText(this.#title, title);
    this.element.hidden = false;
    this.#done.focus();
    if (!this.element.offsetWidth) this.#end?.(false); // left while the browser was asking

    const isKept = await ended;
    this.#end = recorder.onstop = null;
    this.element.hidden = true;
    stopMeter();
    recorder.stop();
    const data = await recorded;
    release();
    return isKept
      ? new File([data], `The recording.${data.type.match(/\/(\w+)/)?.[1] ?? "webm"}`)
      : null;
  }

  /** @param {MediaStream} stream */
  #showLevel(stream) {
    const [context, started] = [new AudioContext(), Date.now()];
    const analyser = new AnalyserNode(context, { fftSize: 4096 });
    const samples = new Float32Array(analyser.fftSize);
    context.createMediaStreamSource(stream).connect(analyser);
    const show = () => {
      analyser.getFloatTimeDomainData(samples);
      const peak = Math.max(1e-5, ...samples.map(Math.abs));
      this.#level.value = 1 - (20 * Math.log10(peak)) / QUIETEST;
      setText(this.#seconds, `${Math.floor((Date.now() - started) / 1000)} s`);
    };
    const timer = setInterval(show, 80);
    show();
    return () => {
      clearInterval(timer);
      context.close();
    };
  }
}

/** The browser asks before the page is left, until the returned function is called. */
export function guardAgainstLeaving() {
  const guard = new AbortController();
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: guard.signal });
  return () => guard.abort();
}

/**
 * A recording is the only copy, so if it can't be sent, it is offered until the person lets it go.
 * @param {Element} cause @param {string} message @param {File} file @param {() => unknown} retry
 */
export function offerRecording(cause, message, file, retry) {
  const note = showMessage(cause, `Your recording isn't added yet. ${message}`, {
    "Try again": retry,
  });
  const download = () => saveFile(URL.createObjectURL(file), file.name);
  note.lastElementChild?.before(linkButton("Download it", download));
  note.classList.add("stays");
  return note;
}

addEventListener("beforeunload", (event) => {
  if (document.querySelector(".csm .message.stays")) event.preventDefault();
});
