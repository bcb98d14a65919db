// Records from the microphone, with none of the processing that would colour a voice.
import { button, linkButton, Refusal, showMessage } from "../common/actions.js";
import { make, saveFile, setText } from "../common/dom.js";

const NO_PROCESSING = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
// The first of these that a browser has is used, or else its default. WebKit on Linux can default
// to an AAC encoder that writes nothing.
const PREFERRED_TYPES = ["audio/webm;codecs=opus", "audio/mp4;codecs=opus"];
const BITS_PER_SECOND = 128_000;
const METER_MILLISECONDS = 80; // between two readings of the level
const METER_SAMPLES = 4096; // Each reading is the peak of this many samples.
const METER_FLOOR_DECIBELS = -60; // The meter is empty at this level.
const MIN_PEAK = 1e-5; // keeps the logarithm of silence finite

/** Dispatches "start" and "stop", so that nothing plays into a recording. */
export const microphone = Object.assign(new EventTarget(), { isOn: false });

/**
 * Tells Safari what the page does with sound. An iPhone's silent switch mutes Web Audio unless the
 * type is "playback", in which nothing can be recorded.
 * @param {"playback" | "play-and-record"} type
 */
export function setAudioSession(type) {
  if (navigator.audioSession) navigator.audioSession.type = type;
}

/** Tells the rest of the page whether the microphone is in use. @param {boolean} isOn */
function setMicrophoneOn(isOn) {
  microphone.isOn = isOn;
  setAudioSession(isOn ? "play-and-record" : "playback");
  microphone.dispatchEvent(new Event(isOn ? "start" : "stop"));
}

/**
 * Asks the browser for the microphone's stream, or throws a Refusal. The microphone then counts as
 * on until the stream is passed to `closeMicrophone`.
 * @param {MediaTrackConstraints} processing what is to be switched on
 * @param {string} alternative what the refusal suggests instead
 */
export async function openMicrophone(processing = {}, alternative = "upload a file") {
  if (!navigator.mediaDevices) {
    throw new Refusal(
      `The browser allows a microphone only on https or localhost. Go there, or ${alternative}.`,
    );
  }
  if (microphone.isOn) throw new Refusal("Stop the recording that is under way first.");
  setMicrophoneOn(true); // This comes first, since Safari gives no microphone during "playback".
  try {
    return await navigator.mediaDevices.getUserMedia({
      audio: { ...NO_PROCESSING, ...processing },
    });
  } catch (error) {
    setMicrophoneOn(false);
    const cause = error instanceof Error ? error.message : error;
    throw new Refusal(
      `The microphone can't be used (${cause}). Allow it in the browser, or ${alternative}.`,
    );
  }
}

/** @param {MediaStream} stream */
export function closeMicrophone(stream) {
  for (const track of stream.getTracks()) track.stop();
  setMicrophoneOn(false);
}

/**
 * Wraps a recording in a File, with the extension from its type, such as "audio/ogg; codecs=opus".
 * @param {Blob} blob
 */
function toFile(blob) {
  const extension = blob.type.match(/\/(\w+)/)?.[1] ?? "webm";
  return new File([blob], `The recording.${extension}`);
}

/** The panel that shows while a recording is made: a sentence to read, the level and the time. */
export class Recorder {
  #title = make("b");
  #seconds = make("span", "hint seconds");
  #level = make("meter", { ariaLabel: "Level", min: 0, max: 1, high: 0.98, optimum: 0.5 });
  #stopButton = button({ label: "Stop recording", icon: "stop", className: "primary" }, () =>
    this.stop(),
  );
  /** @type {((outcome: "keep" | "discard") => void) | null} Ends the recording; null if idle. */
  #finish = null;

  /** @param {string} sentence the text that the person is invited to read aloud */
  constructor(sentence) {
    const cancelButton = button({ label: "Cancel", className: "quiet" }, () => this.#cancel());
    this.element = make(
      "div",
      { className: "recorder", role: "group", ariaLabel: "Recorder", hidden: true },
      make("p", {}, this.#title, " ", make("span", "hint", "Say anything, or read this aloud:")),
      make("p", "sentence", sentence),
      make("div", "row", this.#level, this.#seconds, cancelButton, this.#stopButton),
    );
    // Never record unseen: if the panel is hidden by a switch of tabs, stop and keep the recording.
    const observer = new ResizeObserver(() => {
      if (!this.#isVisible) this.stop();
    });
    observer.observe(this.element);
    addEventListener("keydown", ({ key }) => {
      const isForPopup = document.querySelector("dialog[open], :popover-open");
      if (key === "Escape" && !isForPopup) this.#cancel();
    });
  }

  /** Ends the recording that is under way, and keeps it. */
  stop() {
    this.#finish?.("keep");
  }

  /**
   * Records until the person stops, and resolves to the file, or to null if they cancel.
   * @param {string} title
   */
  async record(title) {
    const stream = await openMicrophone();
    try {
      return await this.#capture(stream, title);
    } finally {
      closeMicrophone(stream);
    }
  }

  get #isVisible() {
    return this.element.offsetWidth > 0;
  }

  #cancel() {
    this.#finish?.("discard");
  }

  /** @param {MediaStream} stream @param {string} title */
  async #capture(stream, title) {
    const mediaRecorder = new MediaRecorder(stream, {
      mimeType: PREFERRED_TYPES.find((type) => MediaRecorder.isTypeSupported(type)),
      audioBitsPerSecond: BITS_PER_SECOND,
    });
    /** @type {Promise<Blob>} */
    const recorded = new Promise((resolve) => {
      mediaRecorder.addEventListener("dataavailable", ({ data }) => resolve(data));
    });
    /** @type {Promise<"keep" | "discard">} */
    const finished = new Promise((resolve) => {
      this.#finish = resolve;
    });
    mediaRecorder.onstop = () => this.stop(); // The microphone has been unplugged.
    mediaRecorder.start();
    const allowLeaving = guardAgainstLeaving();
    const stopMeter = this.#startMeter(stream);
    setText(this.#title, title);
    this.element.hidden = false;
    this.#stopButton.focus();
    if (!this.#isVisible) this.#cancel(); // The tab was left during the permission prompt.

    const outcome = await finished;
    this.#finish = null;
    mediaRecorder.onstop = null;
    this.element.hidden = true;
    stopMeter();
    mediaRecorder.stop();
    const blob = await recorded;
    allowLeaving();
    return outcome === "keep" ? toFile(blob) : null;
  }

  /**
   * Shows the level and the time, until the returned function is called.
   * @param {MediaStream} stream
   */
  #startMeter(stream) {
    const context = new AudioContext();
    const startedAt = Date.now();
    const analyser = new AnalyserNode(context, { fftSize: METER_SAMPLES });
    const samples = new Float32Array(METER_SAMPLES);
    context.createMediaStreamSource(stream).connect(analyser);
    const draw = () => {
      analyser.getFloatTimeDomainData(samples);
      const peak = Math.max(MIN_PEAK, ...samples.map(Math.abs));
      const decibels = 20 * Math.log10(peak);
      this.#level.value = 1 - decibels / METER_FLOOR_DECIBELS;
      setText(this.#seconds, `${Math.floor((Date.now() - startedAt) / 1000)} s`);
    };
    const timer = setInterval(draw, METER_MILLISECONDS);
    draw();
    return () => {
      clearInterval(timer);
      context.close();
    };
  }
}

/** Has the browser ask before the page is left, until the returned function is called. */
export function guardAgainstLeaving() {
  const guard = new AbortController();
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: guard.signal });
  return () => guard.abort();
}

/**
 * Says that a recording couldn't be sent, and offers to try again or to download it. It is the only
 * copy, so the message stays until the person dismisses it. Returns the message's element.
 * @param {Element} cause the element near which the message appears
 * @param {string} reason
 * @param {File} file
 * @param {() => unknown} retry
 */
export function offerRecording(cause, reason, file, retry) {
  const text = `Your recording isn't added yet. ${reason}`;
  const message = showMessage(cause, text, { offers: { "Try again": retry } });
  // Download isn't among the `offers`, since pressing one of those closes the message.
  const download = () => saveFile(URL.createObjectURL(file), file.name);
  message.lastElementChild?.before(linkButton("Download it", download));
  message.classList.add("stays");
  return message;
}

// The browser also asks before the page is left while a message of `offerRecording` shows.
addEventListener("beforeunload", (event) => {
  if (document.querySelector(".csm .message.stays")) event.preventDefault();
});
