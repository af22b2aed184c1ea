/** A schema's entity types, and the table by which a host tells a replica how it lays them out. */

import { equalBytes } from "@noble/ciphers/utils.js";

import { ProtocolError } from "../errors.js";
import { bool, float, int, list, str, tuple } from "../schema/define.js";
import { decode, type Field, type RecordShape, Refusal, type Shape } from "../schema/index.js";
import { type Declared, INT, Kind, PACKED } from "./rows.js";

const MAX_TABLE = 1 << 20;
const MAX_COLUMNS = 4096;

type Entry = [name: string, code: number, step: number, ownerOnly: boolean];

function readTable(data: Uint8Array): [name: string, columns: Entry[]][] {
  const entry = tuple(str(), int({ ge: INT, le: PACKED }) as Shape<number>, float({ ge: 0 }), bool);
  const table = list(tuple(str(), list(entry, { maxLength: MAX_COLUMNS })));
  try {
    if (data.length <= MAX_TABLE) return decode(table, data);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
  throw new ProtocolError("The host's table of entity types cannot be read.");
}

function declare(shape: RecordShape): Declared {
  const smooth = shape.fields.flatMap(({ name, column }) =>
    column?.smooth
      ? { key: name, wrap: column.smooth.wrap ?? 0, integer: column.code === INT }
      : [],
  );
  return { shape, smooth };
}

function isLaidOut({ column }: Field, [, code, step, ownerOnly]: Entry): boolean {
  const sameStep = step === (column?.smooth?.step ?? 0);
  return code === column?.code && sameStep && ownerOnly === (column.ownerOnly ?? false);
}

export class EntityTypes {
  readonly byName: ReadonlyMap<string, Declared>;
  private last: { table: Uint8Array; kinds: readonly Kind[] } | undefined;

  constructor(shapes: readonly RecordShape[]) {
    this.byName = new Map(shapes.map((shape) => [shape.name, declare(shape)]));
  }

  /** The same table gives the same kinds, so that drawing blends across a whole frame. */
  read(table: Uint8Array): readonly Kind[] {
    if (!this.last || !equalBytes(table, this.last.table)) {
      const kinds = readTable(table).map(([name, entries]) => this.match(name, entries));
      this.last = { table: new Uint8Array(table), kinds };
    }
    return this.last.kinds;
  }

  private match(name: string, entries: Entry[]): Kind {
    const declared = this.byName.get(name);
    const unmatched = new Map(declared?.shape.fields.map((field) => [field.wire, field]));
    const fields = entries.map((entry) => {
      const field = unmatched.get(entry[0]);
      unmatched.delete(entry[0]);
      if (!field || isLaidOut(field, entry)) return field;
      throw new ProtocolError(`The host lays out ${name}.${field.name} unlike its schema.`);
    });
    if ([...unmatched.values()].some((field) => field.required)) {
      throw new ProtocolError(`The host's ${name} lacks a field that has no default.`);
    }
    return new Kind(
      declared,
      fields,
      entries.map(([, code]) => code),
    );
  }
}
