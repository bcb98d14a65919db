// On ZeroGPU, lines are spoken inside this Gradio event, which carries the visitor's quota.
import { visitor } from "./api.js";

let connected;
const connection = new Promise((resolve) => (connected = resolve));

export function mount({ trigger }) {
  connected(trigger);
}

export async function lendQuota() {
  (await connection)("submit", { token: visitor.token });
}
