// Records from the microphone, with none of the processing that would colour a voice.
import { Refusal, save } from "./api.js";
import { setAudioSession, silence } from "./live.js";
import { toast } from "./overlays.js";
import { pause } from "./playback.js";

const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

async function microphone() {
  if (!navigator.mediaDevices) {
    throw new Refusal(
      "The browser allows a microphone only on https or localhost. Upload a file instead.",
    );
  }
  try {
    setAudioSession("play-and-record");
    return await navigator.mediaDevices.getUserMedia({ audio: RAW });
  } catch (error) {
    setAudioSession("playback");
    throw new Refusal(
      `The microphone can't be used (${error.message}). Allow it in the browser, or upload a file.`,
    );
  }
}

// This is the only copy, so if it can't be sent, it is offered until the person lets it go.
async function deliver(file, use) {
  try {
    await use(file);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const onAction = () => save(URL.createObjectURL(file), file.name);
    toast(error.message, { error: true, stays: true, action: "Save the recording", onAction });
  }
}

// Makes the button start and stop a recording, which is then given to `use` as a file.
export function recordWith(button, use) {
  let recorder = null;
  button.ariaPressed = "false";
  button.onclick = async () => {
    if (recorder) return recorder.stop?.();
    pause();
    silence();
    recorder = {}; // while the browser asks
    const stream = await microphone().finally(() => (recorder = null));
    recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 });
    const started = Date.now();
    const tick = () => (button.dataset.seconds = Math.floor((Date.now() - started) / 1000));
    const timer = setInterval(tick, 250);
    recorder.ondataavailable = ({ data }) => {
      for (const track of stream.getTracks()) track.stop();
      setAudioSession("playback");
      clearInterval(timer);
      recorder = null;
      button.ariaPressed = "false";
      deliver(new File([data], `The recording.${data.type.match(/\/(\w+)/)?.[1] ?? "webm"}`), use);
    };
    recorder.start();
    tick();
    button.ariaPressed = "true";
  };
}
