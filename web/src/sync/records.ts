/** The records that take a replica from one table of rows to another. See docs/sync-protocol.md. */

import { ProtocolError } from "../errors.js";
import { add, type Reader, unzigzag } from "./numbers.js";
import { type Cell, type Kind, PACKED, Row } from "./rows.js";
import type { Table } from "./snapshot.js";

// The low three bits of a record's first number. The rest is an id, or a gap from the last id.
const NEXT = 0;
const ADD = 2;
const REMOVE = 3;
const NEXT_ALIKE = 4; // with the last mask
const OPS = 8;

const ROW_COST = 300; // about the memory that a row and its entity take, beside their cells
const CELL_COST = 48;
const DOUBLE_SIZE = 8;

export function tooLarge(): ProtocolError {
  return new ProtocolError("The world that is shown is larger than receiveBuffer.");
}

function cost(row: Row | undefined): number {
  if (!row) return 0;
  let total = ROW_COST + CELL_COST * row.cells.length;
  for (const cell of row.cells) if (typeof cell === "object") total += cell.length;
  return total;
}

function readPatch(reader: Reader, old: Uint8Array): Uint8Array {
  const [head, tail, middle] = [reader.count(), reader.count(), reader.block()];
  if (head + tail > old.length)
    throw new ProtocolError("A frame keeps more of a value than there was.");
  const cell = new Uint8Array(head + middle.length + tail);
  cell.set(old.subarray(0, head));
  cell.set(middle, head);
  cell.set(old.subarray(old.length - tail), head + middle.length);
  return cell;
}

function readCell(reader: Reader, old: Cell, packed: boolean): Cell {
  if (packed && typeof old === "object") return readPatch(reader, old);
  const number = reader.integer();
  if (number === 0) return new Uint8Array(reader.take(DOUBLE_SIZE));
  return add(unzigzag(add(number, -1)), typeof old === "object" ? 0 : old);
}

/** `mask` is as `Reader.digits` gives it. */
function readCells(reader: Reader, mask: Uint8Array, { kind, cells: before }: Row): Cell[] {
  const cells = [...before];
  mask.forEach((digit, place) => {
    for (let bits = digit & 127, index = 7 * place; bits; bits >>= 1, index++) {
      if (!(bits & 1)) continue;
      const old = before[index];
      if (old === undefined)
        throw new ProtocolError("A frame changes a field that its entity lacks.");
      cells[index] = readCell(reader, old, kind.codes[index] === PACKED);
    }
  });
  return cells;
}

/** Applies one frame's records, within `limit` bytes of memory. */
export class Patcher {
  /** The ids that the records have named. */
  readonly touched = new Set<number>();
  /** About how much memory the new rows take. */
  spent = 0;
  /** How much more the tables' rows take than those of their bases. */
  growth = 0;

  constructor(
    private readonly kinds: readonly Kind[],
    private readonly limit: number,
  ) {}

  /** The rows after all that is left in `reader`. `base` stays as it is. */
  apply(reader: Reader, base: Table, exact: boolean): Table {
    if (!reader.more()) return base;
    const rows = new Map(base);
    let id = 0;
    let mask: Uint8Array = new Uint8Array(0);
    while (reader.more()) {
      const head = reader.count();
      const op = head % OPS;
      if (op > NEXT_ALIKE) throw new ProtocolError("A frame has a record of an unknown kind.");
      id = (head - op) / OPS + (op === NEXT || op === NEXT_ALIKE ? id : 0);
      this.touched.add(id);
      const old = op === ADD ? this.blankRow(reader.count()) : base.get(id);
      if (!old) throw new ProtocolError("A frame names an entity that its base lacks.");
      if (op !== REMOVE) {
        if (op !== NEXT_ALIKE) mask = reader.digits(Math.ceil(old.cells.length / 7));
        this.put(rows, id, new Row(old.kind, readCells(reader, mask, old), exact));
      } else if (rows.get(id) === old) {
        // Otherwise the zone that it has moved to has added it.
        this.growth -= cost(old);
        rows.delete(id);
      }
    }
    return rows;
  }

  private blankRow(index: number): Row {
    const kind = this.kinds[index];
    if (!kind) throw new ProtocolError("A frame has an entity of an unknown type.");
    return new Row(kind, kind.blank, false);
  }

  private put(rows: Map<number, Row>, id: number, row: Row): void {
    const size = cost(row);
    this.spent += size;
    if (this.spent > this.limit) throw tooLarge();
    this.growth += size - cost(rows.get(id));
    rows.set(id, row);
  }
}
