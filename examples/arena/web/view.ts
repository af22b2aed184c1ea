/** Where the arena is on the screen. On a tall screen it is turned a quarter, so that it fills it. */

import { HEIGHT, WIDTH } from "./rules.js";

export class View {
  /** How far the arena is turned clockwise, in radians. */
  readonly turn: number;
  /** CSS pixels for each of the arena's. */
  readonly scale: number;
  /** From the arena's coordinates to the canvas's CSS pixels. */
  readonly matrix: DOMMatrix;

  constructor(
    readonly width: number,
    readonly height: number,
  ) {
    const tall = height > width;
    this.turn = tall ? Math.PI / 2 : 0;
    this.scale = Math.min(Math.max(width, height) / WIDTH, Math.min(width, height) / HEIGHT);
    this.matrix = new DOMMatrix()
      .translate(width / 2, height / 2)
      .rotate(tall ? 90 : 0)
      .scale(this.scale)
      .translate(-WIDTH / 2, -HEIGHT / 2);
  }
}
