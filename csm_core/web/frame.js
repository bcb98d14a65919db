// What the frame needs of the browser, beyond Gradio's components.
import { endLogin, update } from "./components/common/internals.js";
import { download as downloadFile } from "./components/conversation/api.js";

export function setUp() {
  // The second click of a double click would make a second conversation, voice or file.
  addEventListener(
    "click",
    (event) => {
      const isOnButton = event.target instanceof Element && event.target.closest("button.once");
      if (isOnButton && event.detail > 1) event.stopPropagation();
    },
    true,
  );
}

/** On a phone the sidebar covers the page, so it is open only while it is being used. */
export const fitSidebar = () => update({ open: innerWidth > 768 });

/** @param {{ url: string, orig_name: string } | null} file */
export function download(file) {
  if (file) downloadFile(file.url, file.orig_name);
}

/**
 * Typed words always win over Whisper's.
 * @param {string} heard
 * @param {string} before
 * @param {string} shown
 */
export const fillTranscript = (heard, before, shown) => [
  !shown || shown === before ? heard : shown,
  heard,
];

export async function logOut() {
  await endLogin();
  location.reload();
}
