/**
 * What MessagePack's reader and writer share. They are our own because a field's type, not its
 * JavaScript value, decides between an int and a float, and because a map's keys may be anything.
 */

export const MAX_DEPTH = 100;
export const TOO_DEEP = `It is nested more than ${MAX_DEPTH} deep`;

export type Family = "nil" | "bool" | "int" | "float" | "str" | "bin" | "array" | "map" | "ext";

/** A bigint only if a number cannot hold it. */
export type Int = number | bigint;

/** A value that does not suit its type. Each container around it adds a step to `path`. */
export class Refusal extends Error {
  private path = "";

  /** Such as "Expected an int, got 1.5 - at `$.items[0].amount`". */
  get explanation(): string {
    const path = this.path.length > 200 ? `${this.path.slice(0, 200)}...` : this.path;
    return path ? `${this.message} - at \`$${path}\`` : this.message;
  }

  /** `step` is a field's name or an item's index. Returns `error`, to be thrown again. */
  static within(step: string | number, error: unknown): unknown {
    if (error instanceof Refusal) {
      error.path = (typeof step === "number" ? `[${step}]` : `.${step}`) + error.path;
    }
    return error;
  }
}
