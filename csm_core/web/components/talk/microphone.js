// The live microphone. Unlike the recorder's, it lets the browser cancel the loudspeaker's echo.
import { closeMicrophone, openMicrophone, setMicrophoneOn } from "../recorder/recorder.js";

/**
 * Passes the microphone's sound on in blocks, and returns the function that switches it off.
 * @param {AudioContext} context
 * @param {(block: Int16Array<ArrayBuffer>) => void} onBlock
 * @param {() => void} onUnplugged
 */
export async function streamMicrophone(context, onBlock, onUnplugged) {
  const stream = await openMicrophone({ echoCancellation: true }, "type instead");
  setMicrophoneOn(true);
  const stop = () => {
    closeMicrophone(stream);
    setMicrophoneOn(false);
  };
  try {
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const capture = new AudioWorkletNode(context, "csm-capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit", // A stereo microphone is mixed down.
    });
    capture.port.onmessage = ({ data }) => {
      if (stream.active) onBlock(data);
    };
    context.createMediaStreamSource(stream).connect(capture);
  } catch (error) {
    stop();
    throw error;
  }
  stream.getAudioTracks()[0].onended = onUnplugged;
  return stop;
}
