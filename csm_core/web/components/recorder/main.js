// The recorder as a Gradio component of its own.
import { button } from "../common/actions.js";
import { loadStyles, make } from "../common/dom.js";
import { guardAgainstLeaving, offerRecording, Recorder } from "./recorder.js";

/** @param {Gradio} gradio @param {string} label @param {string} sentence */
export async function mount({ element, props, trigger, upload }, label, sentence) {
  await loadStyles(import.meta.url, "../common/base.css", "../common/icons.css", "recorder.css");
  const recorder = new Recorder(sentence);

  /** @param {File} file */
  async function send(file) {
    const release = guardAgainstLeaving();
    try {
      const { path } = await upload(file);
      props.value = { path, orig_name: file.name, meta: { _type: "gradio.FileData" } };
      trigger("stop_recording");
    } catch {
      offerRecording(start, "It couldn't be sent.", file, () => send(file));
    } finally {
      release();
    }
  }

  const start = button({ label, icon: "mic", className: "starts" }, async () => {
    const file = await recorder.record("Recording.");
    start.focus();
    if (!file) return;
    // Whether the app could use it isn't known here, so it stays at hand.
    Object.assign(copy, { href: URL.createObjectURL(file), download: file.name, hidden: false });
    await send(file);
  });
  const copy = make("a", { className: "hint copy", hidden: true }, "Download the recording");
  const root = make("div", "csm", start, recorder.element, copy);
  root.dataset.place = "";
  element.append(root);
}
