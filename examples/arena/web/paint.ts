/** Colours, glows and hulls. All of the art is drawn by code. */

export type Pen = CanvasRenderingContext2D;

export const EDGE = "#343c6c";
export const WHITE = "#eef2ff";
export const GOLD = "#ffcc48";
const TEAMS = ["#ff5496", GOLD, "#68f08c", "#40e0ff", "#b486ff", "#ff8a40", "#608cff", "#e1e6f0"];

export function team(colour: number): string {
  return TEAMS[colour] ?? WHITE;
}

export function penOf(canvas: HTMLCanvasElement): Pen {
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("This browser cannot draw on a canvas.");
  return pen;
}

export function sheet(width: number, height: number): Pen {
  return penOf(Object.assign(document.createElement("canvas"), { width, height }));
}

const halos = new Map<string, HTMLCanvasElement>();

function halo(colour: string): HTMLCanvasElement {
  let image = halos.get(colour);
  if (!image) {
    const pen = sheet(128, 128);
    const light = pen.createRadialGradient(64, 64, 0, 64, 64, 64);
    ["99", "56", "26", "0a", "00"].forEach((alpha, step) => {
      light.addColorStop(step / 4, colour + alpha);
    });
    pen.fillStyle = light;
    pen.fillRect(0, 0, 128, 128);
    halos.set(colour, (image = pen.canvas));
  }
  return image;
}

export function glow(pen: Pen, colour: string, x: number, y: number, radius: number): void {
  pen.globalCompositeOperation = "lighter";
  pen.drawImage(halo(colour), x - radius, y - radius, 2 * radius, 2 * radius);
  pen.globalCompositeOperation = "source-over";
}

/** A line from the origin of a thing, back along its `angle`. */
export function streak(
  pen: Pen,
  colour: string,
  from: { x: number; y: number; angle: number },
  length: number,
  width: number,
): void {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.beginPath();
  pen.moveTo(from.x, from.y);
  pen.lineTo(from.x - Math.cos(from.angle) * length, from.y - Math.sin(from.angle) * length);
  pen.stroke();
}

/** It starts at the top, and goes `share` of the way round. */
export function ring(pen: Pen, colour: string, x: number, y: number, radius: number, share = 1) {
  pen.strokeStyle = colour;
  pen.lineWidth = 2;
  pen.beginPath();
  pen.arc(x, y, radius, -Math.PI / 2, (2 * share - 0.5) * Math.PI);
  pen.stroke();
}

export function dot(pen: Pen, x: number, y: number): void {
  pen.fillStyle = WHITE;
  pen.beginPath();
  pen.arc(x, y, 3, 0, 2 * Math.PI);
  pen.fill();
}

const HULL = new Path2D("M23 0L-18 17L-9 0L-18-17Z");
const SHADE = new Path2D("M23 0L-18 17L-9 0Z");
const COCKPIT = new Path2D("M12 0L0 4L-3 0L0-4Z");

/** At the origin. */
export function hull(pen: Pen, colour: string, aim: number): void {
  pen.save();
  pen.rotate(aim);
  pen.fillStyle = colour;
  pen.fill(HULL);
  pen.fillStyle = "#090b1a66";
  pen.fill(SHADE);
  pen.fillStyle = WHITE;
  pen.fill(COCKPIT);
  pen.restore();
}
