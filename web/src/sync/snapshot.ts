/** One commit, as this player sees it. */

import type { Kind, Row } from "./rows.js";

/** A frame's flags. */
export const ACK_NOW = 1;
export const HAS_INPUT = 2;
export const HAS_QUIET = 4;
export const HAS_OWNED = 8;
export const HIDDEN = 32;

export type Table = ReadonlyMap<number, Row>;

/** A new one is the empty base of a whole frame. Times are the host's, in milliseconds. */
export class Snapshot {
  tick = 0;
  time = 0;
  /** The snapshot before it still held at this time. */
  quiet = 0;
  hidden = true;
  lastInput = 0;
  kinds: readonly Kind[] = [];
  public: Table = new Map();
  owned: Table = new Map();
  /** The ids that differ from the snapshot before it. */
  readonly changed: number[] = [];
  /** About the memory of its rows. */
  size = 0;
  /** About the memory that it shares with no earlier snapshot. */
  cost = 0;

  /** Undefined too if this version lacks its type. */
  row(id: number): Row | undefined {
    const row = this.owned.get(id) ?? this.public.get(id);
    return row?.kind.declared && row;
  }

  /** An owned entity may come twice. */
  ids(): number[] {
    return [...this.public.keys(), ...this.owned.keys()];
  }
}
