/** Turns the keyboard and mouse, or two thumbs, into commands. */

import { find } from "./dom.js";
import { Command, type Ship } from "./game.js";
import type { View } from "./view.js";

const REACH = 44; // how far a stick's knob goes, in CSS pixels
const DEAD_ZONE = 10;

/** A stick that appears wherever a thumb comes down. */
class Stick {
  /** The direction on the screen, or undefined at rest. */
  angle: number | undefined;
  private touch: PointerEvent | undefined;

  constructor(private readonly element: HTMLElement) {}

  press(event: PointerEvent): void {
    if (this.touch) return;
    this.touch = event;
    this.element.classList.add("held");
    this.element.style.left = `${event.offsetX}px`;
    this.element.style.top = `${event.offsetY}px`;
  }

  drag(event: PointerEvent): void {
    if (event.pointerId !== this.touch?.pointerId) return;
    const [dx, dy] = [event.clientX - this.touch.clientX, event.clientY - this.touch.clientY];
    const distance = Math.hypot(dx, dy);
    this.angle = distance > DEAD_ZONE ? Math.atan2(dy, dx) : undefined;
    const share = Math.min(1, REACH / distance);
    this.element.style.setProperty("--knob", `${dx * share}px ${dy * share}px`);
  }

  release(event?: PointerEvent): void {
    if (event && event.pointerId !== this.touch?.pointerId) return;
    this.touch = this.angle = undefined;
    this.element.classList.remove("held");
    this.element.style.cssText = "";
  }
}

export class Controls {
  /** Key codes, which name places, so that WASD is where it should be on any layout. */
  private readonly held = new Set<string>();
  /** What was pressed since a tick last took a command, so that no short tap is lost. */
  private readonly tapped = new Set<string>();
  private readonly left = new Stick(find("move-stick", HTMLElement));
  private readonly right = new Stick(find("aim-stick", HTMLElement));
  private mouse: DOMPoint | undefined;

  constructor(canvas: HTMLCanvasElement) {
    const sticks = [this.left, this.right];
    const letGo = () => {
      this.held.clear();
      for (const stick of sticks) stick.release();
    };
    addEventListener("blur", letGo);
    addEventListener("keydown", (event) => {
      if (event.target === document.body) this.press(event.code);
    });
    addEventListener("keyup", (event) => this.held.delete(event.code));

    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      if (event.pointerType === "mouse") this.press(`Mouse${event.button}`);
      else (event.offsetX < canvas.clientWidth / 2 ? this.left : this.right).press(event);
    });
    canvas.addEventListener("pointermove", (event) => {
      const mouse = event.pointerType === "mouse";
      this.mouse = mouse ? new DOMPoint(event.offsetX, event.offsetY) : undefined;
      for (const stick of sticks) stick.drag(event);
    });
    for (const type of ["pointerup", "pointercancel"] as const) {
      canvas.addEventListener(type, (event) => {
        this.held.delete("Mouse0");
        for (const stick of sticks) stick.release(event);
      });
    }
    canvas.addEventListener("contextmenu", (event) => {
      event.preventDefault();
    });
    find("dash", HTMLElement).addEventListener("pointerdown", () => this.tapped.add("Space"));
  }

  command(me: Ship, view: View): Command {
    const axis = (less: string[], more: string[]) =>
      +this.pressed(...more) - +this.pressed(...less);
    const dx = axis(["KeyA", "ArrowLeft"], ["KeyD", "ArrowRight"]);
    const dy = axis(["KeyW", "ArrowUp"], ["KeyS", "ArrowDown"]);
    const heading = dx || dy ? Math.atan2(dy, dx) : this.left.angle;

    let aim = this.right.angle ?? heading;
    if (this.mouse) {
      const ship = view.matrix.transformPoint({ x: me.x, y: me.y });
      aim = Math.atan2(this.mouse.y - ship.y, this.mouse.x - ship.x);
    }
    const facing = aim === undefined ? me.aim : aim - view.turn;
    const [x, y] = heading === undefined ? [0, 0] : nearestOfEight(heading - view.turn);
    return Command({
      x,
      y,
      aim: Math.atan2(Math.sin(facing), Math.cos(facing)), // from -π to π, as the schema demands
      fire: this.pressed("Mouse0") || this.right.angle !== undefined,
      dash: this.pressed("Space"),
    });
  }

  /** A tick has taken the command. */
  taken(): void {
    this.tapped.clear();
  }

  private press(code: string): void {
    this.held.add(code);
    this.tapped.add(code);
  }

  private pressed(...codes: string[]): boolean {
    return codes.some((code) => this.held.has(code) || this.tapped.has(code));
  }
}

function nearestOfEight(angle: number): [x: number, y: number] {
  const eighth = Math.PI / 4;
  const snapped = Math.round(angle / eighth) * eighth;
  return [Math.round(Math.cos(snapped)) | 0, Math.round(Math.sin(snapped)) | 0]; // never -0
}
