// The live microphone. Unlike the recorder's, it lets the browser cancel the loudspeaker's echo.
import { closeMicrophone, openMicrophone } from "../recorder/recorder.js";

/**
 * Passes the microphone's sound on in blocks, and returns the function that switches it off.
 * Each block comes with the time at which it ended, on the context's clock.
 * @param {AudioContext} context
 * @param {(block: Int16Array<ArrayBuffer>, time: number) => void} onBlock
 * @param {() => void} onUnplugged
 */
export async function streamMicrophone(context, onBlock, onUnplugged) {
  const stream = await openMicrophone({ echoCancellation: true }, "type instead");
  const stop = () => closeMicrophone(stream);
  try {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const capture = new AudioWorkletNode(context, "csm-capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit", // A stereo microphone is mixed down.
    });
    capture.port.onmessage = ({ data }) => {
      if (stream.active) onBlock(data.block, data.time);
    };
    context.createMediaStreamSource(stream).connect(capture);
  } catch (error) {
    stop();
    throw error;
  }
  stream.getAudioTracks()[0].onended = onUnplugged;
  return stop;
}
