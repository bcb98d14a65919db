// Compares values, and formats them as text.

/**
 * Tells whether two values of a field are the same. Gradio has both null and "" for no value.
 * @param {unknown} one @param {unknown} other
 */
export function isSame(one, other) {
  if (one && typeof one === "object") return JSON.stringify(one) === JSON.stringify(other);
  return (one ?? "") === (other ?? "");
}

/** @param {string} text */
const lettersAndDigits = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/**
 * Tells whether two texts are the same apart from case, spaces and punctuation.
 * @param {string} one @param {string} other
 */
export const haveSameLetters = (one, other) => lettersAndDigits(one) === lettersAndDigits(other);

/** Formats seconds as in "1:05". @param {number} seconds */
export function formatClock(seconds) {
  const minutes = Math.floor(seconds / 60);
  const rest = Math.floor(seconds % 60);
  return `${minutes}:${String(rest).padStart(2, "0")}`;
}

/** Formats seconds as in "2.5 s", or from a minute on as in "1:05". @param {number} seconds */
export function formatDuration(seconds) {
  return seconds < 60 ? `${seconds.toFixed(1)} s` : formatClock(seconds);
}

/** Formats a count as in "1 turn" or "3 turns". @param {number} count @param {string} noun */
export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Formats a number with up to six digits, which hides rounding errors. @param {number} number */
export const formatNumber = (number) => String(Number(number.toPrecision(6)));
