// The speed and the level of a speaker or of a turn.
import { make } from "../common/dom.js";
import { Field } from "./field.js";

export class SoundFields {
  /** @param {string} target @param {string} whose as in "Speed of ..." */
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

  /** @param {string} whose */
  label(whose) {
    this.speed.control.ariaLabel = `Speed of ${whose}`;
    this.gain.control.ariaLabel = `Level of ${whose}`;
  }

  get isInUse() {
    return this.speed.isInUse || this.gain.isInUse;
  }

  /** @param {{ speed: number, gain: number }} stored */
  show({ speed, gain }) {
    this.speed.show(String(Number(speed.toPrecision(6))));
    this.gain.show(String(Number(gain.toPrecision(6))));
  }

  dispose() {
    this.speed.dispose();
    this.gain.dispose();
    this.element.remove();
  }
}
