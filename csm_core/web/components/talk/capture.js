// An audio worklet that passes the microphone on, as blocks of 16-bit samples.
const SECONDS = 0.02;
const scope = /** @type {any} */ (globalThis); // TypeScript knows no worklet's

scope.registerProcessor(
  "csm-capture",
  class extends scope.AudioWorkletProcessor {
    /** @type {number[]} */
    held = [];

    /** @param {Float32Array[][]} inputs */
    process([[samples = new Float32Array()]]) {
      for (const sample of samples) this.held.push(32767 * Math.max(-1, Math.min(sample, 1)));
      if (this.held.length >= SECONDS * scope.sampleRate)
        this.port.postMessage(Int16Array.from(this.held.splice(0)));
      return true;
    }
  },
);
