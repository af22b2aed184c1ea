/** A replica with no connection, to which a test gives any bytes. */

import { type Event, Replica } from "tickwire";
import { LAYER, type LayerAccess, type Reader } from "../../src/client/layer.js";
import { VirtualClock } from "../support/links.js";
import { GAME } from "./game.generated.js";
import type { Game } from "./table.js";

export const LIMIT = 1 << 20;

export class Scripted {
  readonly replica: Replica<Game>;
  readonly runtime = new VirtualClock();
  private readonly readers = new Map<string, Reader<Game>>();

  constructor(schema = GAME) {
    const layer: LayerAccess<Game> = {
      schema,
      codec: schema.codec,
      runtime: this.runtime,
      open: true,
      maxMessageSize: LIMIT,
      receiveBuffer: LIMIT,
      claim: (channel, reader) => Boolean(this.readers.set(channel, reader)),
      consumed: () => undefined,
      decode: ({ tag, data }) => schema.codec.decode(tag >> 2, data),
      send: () => true,
      queued: () => 0,
    };
    this.replica = new Replica<Game>({ [LAYER]: layer } as never, { predict: () => undefined });
  }

  /** As a poll would. Throws what would end the connection. */
  give(channel: string, bytes: ArrayLike<number>, tag = 0): Event<Game>[] {
    const events: Event<Game>[] = [];
    const message = { channel: 0, data: Uint8Array.from(bytes), tag, key: null, receipt: 0 };
    this.readers.get(channel)!(message, events);
    return events;
  }
}
