// The recorder as a Gradio component of its own.
import { button } from "../common/actions.js";
import { loadStyles, make } from "../common/dom.js";
import { guardAgainstLeaving, offerRecording, Recorder } from "./recorder.js";

/**
 * Starts the component. Gradio calls this once, when it has drawn the component's element.
 * @param {string} label of the button that starts a recording
 * @param {string} sentence the text that the person is invited to read aloud
 * @param {Gradio} gradio
 */
export async function mount(label, sentence, { element, props, trigger, upload }) {
  await loadStyles(import.meta.url, "../common/base.css", "../common/icons.css", "recorder.css");
  const recorder = new Recorder(sentence);
  const startButton = button({ label, icon: "mic", className: "starts" }, record);
  const downloadLink = make(
    "a",
    { className: "hint copy", hidden: true },
    "Download the recording",
  );

  /** Uploads a recording, and makes it the component's value. @param {File} file */
  async function send(file) {
    const allowLeaving = guardAgainstLeaving();
    try {
      const { path } = await upload(file);
      props.value = { path, orig_name: file.name, meta: { _type: "gradio.FileData" } };
      trigger("stop_recording");
    } catch {
      offerRecording(startButton, "It couldn't be sent.", file, () => send(file));
    } finally {
      allowLeaving();
    }
  }

  async function record() {
    const file = await recorder.record("Recording.");
    startButton.focus();
    if (!file) return;
    // The app may yet reject the recording, so keep a link from which it can be downloaded.
    downloadLink.href = URL.createObjectURL(file);
    downloadLink.download = file.name;
    downloadLink.hidden = false;
    await send(file);
  }

  const root = make("div", "csm", startButton, recorder.element, downloadLink);
  root.dataset.place = ""; // Messages appear in here (see common/actions.js).
  element.append(root);
}
