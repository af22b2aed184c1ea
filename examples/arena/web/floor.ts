/** The part of the picture that never changes: the level's sky, a grid and the walls. */

import type { Level } from "./game.js";
import { type Pen, ring, sheet } from "./paint.js";
import { HEIGHT, WIDTH } from "./rules.js";

const WALL = "#7e76ff";
const CLOUDS_SIZE = [10, 6] as const;
const STARS_SIZE = [WIDTH / 2, HEIGHT / 2] as const;

/** An image of one byte a pixel, coloured and stretched over the arena. */
function stretch(
  pen: Pen,
  bytes: Uint8Array,
  [width, height]: readonly [number, number],
  palette: (byte: number) => number[],
): void {
  const small = sheet(width, height);
  const image = small.createImageData(width, height);
  bytes.subarray(0, width * height).forEach((byte, index) => {
    if (byte) image.data.set(palette(byte), 4 * index);
  });
  small.putImageData(image, 0, 0);
  pen.drawImage(small.canvas, 0, 0, WIDTH, HEIGHT);
}

function cloud(byte: number): number[] {
  return [36, 20, 66, byte ** 2 / 255];
}

function box(pen: Pen, x: number, y: number, width: number, height: number): void {
  pen.beginPath();
  pen.roundRect(x, y, width, height, 6);
}

/** `density` is the screen's pixels for each of the arena's. */
export function paintFloor(pen: Pen, level: Level, density: number): void {
  pen.fillStyle = "#0a0e22";
  pen.fillRect(0, 0, WIDTH, HEIGHT);
  pen.imageSmoothingQuality = "high";
  stretch(pen, level.clouds, CLOUDS_SIZE, cloud);
  stretch(pen, level.stars, STARS_SIZE, (byte) => [255, 255, 255, 1.6 * byte]);

  pen.fillStyle = "#7e96ff10";
  for (let x = 0; x < WIDTH; x += 64) pen.fillRect(x, 0, 1, HEIGHT);
  for (let y = 12; y < HEIGHT; y += 64) pen.fillRect(0, y, WIDTH, 1);
  ring(pen, "#7e76ff30", WIDTH / 2, HEIGHT / 2, 76);

  pen.strokeStyle = WALL;
  pen.shadowColor = WALL;
  pen.shadowBlur = 18 * density;
  box(pen, 1, 1, WIDTH - 2, HEIGHT - 2);
  pen.stroke();
  pen.fillStyle = "#141436";
  for (const { left, top, right, bottom } of level.walls) {
    box(pen, left, top, right - left, bottom - top);
    pen.fill();
    pen.stroke();
  }
  pen.shadowBlur = 0;
  pen.fillStyle = "#26255c";
  for (const { left, top, right, bottom } of level.walls) {
    box(pen, left + 10, top + 10, right - left - 20, bottom - top - 20);
    pen.fill();
  }
}
