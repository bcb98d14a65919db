// The speed and the level of a speaker or of a turn.
import { make } from "../common/dom.js";
import { formatNumber } from "../common/values.js";
import { Field } from "./field.js";

/** Two fields side by side, which are shown and disposed of together. */
export class SoundFields {
  /**
   * @param {string} target the id of the speaker or the turn
   * @param {string} whose completes the labels "Speed of ..." and "Level of ..."
   */
  constructor(target, whose) {
    this.speed = new Field("speed", target, "", make("input"));
    this.gain = new Field("gain", target, "", make("input"));
    this.speed.control.before("Speed");
    this.speed.control.title = "1 is as spoken, and 0.7 is slower. The pitch stays.";
    this.gain.control.before("Level");
    this.gain.control.after("dB");
    this.element = make("div", "sound-fields", this.speed.element, this.gain.element);
    this.label(whose);
  }

  /** Labels both fields for screen readers. @param {string} whose */
  label(whose) {
    this.speed.control.ariaLabel = `Speed of ${whose}`;
    this.gain.control.ariaLabel = `Level of ${whose}`;
  }

  get isInUse() {
    return this.speed.isInUse || this.gain.isInUse;
  }

  /** @param {{ speed: number, gain: number }} stored */
  show({ speed, gain }) {
    this.speed.show(formatNumber(speed));
    this.gain.show(formatNumber(gain));
  }

  dispose() {
    this.speed.dispose();
    this.gain.dispose();
    this.element.remove();
  }
}
