// Compares the values of fields.

/**
 * Tells whether two values of a field are the same. Gradio has both null and "" for no value.
 * @param {unknown} one @param {unknown} other
 */
export function isSame(one, other) {
  if (one && typeof one === "object") return JSON.stringify(one) === JSON.stringify(other);
  return (one ?? "") === (other ?? "");
}
