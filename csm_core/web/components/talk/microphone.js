// The live microphone. Unlike the recorder's, it lets the browser cancel the loudspeaker's echo.
import { openMicrophone, setMicrophoneOn } from "../recorder/recorder.js";

/**
 * Returns the function that switches it off.
 * @param {AudioContext} context
 * @param {(block: Int16Array<ArrayBuffer>) => void} hear
 * @param {() => void} onUnplugged
 */
export async function streamMicrophone(context, hear, onUnplugged) {
  const stream = await openMicrophone({ echoCancellation: true }, "type instead");
  setMicrophoneOn(true);
  const stop = () => {
    for (const track of stream.getTracks()) track.stop();
    setMicrophoneOn(false);
  };
  try {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const mono = { channelCount: 1, channelCountMode: /** @type {const} */ ("explicit") };
    const capture = new AudioWorkletNode(context, "csm-capture", { numberOfOutputs: 0, ...mono });
    capture.port.onmessage = ({ data }) => stream.active && hear(data);
    context.createMediaStreamSource(stream).connect(capture);
  } catch (error) {
    stop();
    throw error;
  }
  stream.getAudioTracks()[0].onended = onUnplugged;
  return stop;
}
