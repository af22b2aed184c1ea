/** Joins a packet that the server has cut into PIECE frames, because the path has narrowed. */

import { ProtocolError } from "../errors.js";
import { concat, type Reader } from "../wire/bytes.js";
import { MAX_PACKET_SIZE } from "../wire/kinds.js";

const MAX_PIECES = 32;
const MAX_INCOMPLETE = 16;

export class Joiner {
  private readonly incomplete = new Map<number, (Uint8Array | null)[]>(); // oldest first

  /** Reads a PIECE frame, and returns the packet if that was its last piece. */
  add(reader: Reader): Uint8Array | null {
    const number = reader.varint();
    const index = reader.byte();
    const count = reader.byte();
    const data = reader.rest();
    const pieces = this.incomplete.get(number) ?? new Array<Uint8Array | null>(count).fill(null);
    if (count < 2 || count > MAX_PIECES || count !== pieces.length || index >= count) {
      throw new ProtocolError("A piece of a packet is misnumbered.");
    }
    pieces[index] = data.slice();
    const arrived = pieces.filter((piece) => piece !== null);
    if (!data.length || arrived.reduce((sum, piece) => sum + piece.length, 0) > MAX_PACKET_SIZE) {
      throw new ProtocolError("A piece of a packet is empty or too large.");
    }
    if (arrived.length === count) {
      this.incomplete.delete(number);
      return concat(...arrived);
    }
    this.incomplete.set(number, pieces);
    for (const oldest of this.incomplete.keys()) {
      if (this.incomplete.size <= MAX_INCOMPLETE) break;
      this.incomplete.delete(oldest);
    }
    return null;
  }
}
