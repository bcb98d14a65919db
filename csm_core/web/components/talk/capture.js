// An audio worklet that passes the microphone on, as blocks of 16-bit samples.
const BLOCK_SECONDS = 0.02;
const MAX_SAMPLE = 32767;
const worklet = /** @type {any} */ (globalThis); // TypeScript has no types for a worklet's globals.

class Capture extends worklet.AudioWorkletProcessor {
  /** @type {number[]} The samples that haven't been passed on yet. */
  pending = [];

  /** @param {Float32Array[][]} inputs each with its channels */
  process(inputs) {
    const samples = inputs[0][0] ?? []; // An input has no channel while nothing is connected.
    for (const sample of samples) {
      const clipped = Math.max(-1, Math.min(sample, 1));
      this.pending.push(MAX_SAMPLE * clipped);
    }
    if (this.pending.length >= BLOCK_SECONDS * worklet.sampleRate) {
      const block = Int16Array.from(this.pending.splice(0));
      this.port.postMessage({ block, time: worklet.currentTime });
    }
    return true; // This keeps the processor running.
  }
}

worklet.registerProcessor("csm-capture", Capture);
