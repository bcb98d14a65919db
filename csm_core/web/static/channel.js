// The Gradio event that speaks a line: an order goes out, and its messages come back.
import { visitor } from "./api.js";

let connected;
const connection = new Promise((resolve) => (connected = resolve));
const listeners = new Map();

export function mount({ props, watch, trigger }) {
  watch("value", () => {
    const message = JSON.parse(props.value || "{}");
    listeners.get(message.run)?.(message);
  });
  connected(trigger);
}

export async function send(run, order, listener) {
  listeners.clear();
  listeners.set(run, listener);
  (await connection)("submit", { run, order, token: visitor.token });
}
