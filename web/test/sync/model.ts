/** The check that follows every poll: the replica equals the commit that it names. */

import assert from "node:assert/strict";
import type { Replica } from "tickwire";
import { ok } from "../support/ok.js";
import { Chest, Ship, Sign } from "./game.generated.js";
import type { Game, Player, Table } from "./table.js";

export const BAD_LINK =
  "net.link = tw.Link(latency=0.04, jitter=0.02, loss=0.1, duplicate=0.02, reorder=0.05)";

interface View {
  entities: [number, unknown][];
  mine: number | null;
}

export function contents(replica: Replica<Game>): Map<number, unknown> {
  return new Map<number, unknown>([...replica.of(Ship), ...replica.of(Chest), ...replica.of(Sign)]);
}

export class Model {
  /** How many commits, and how many of the world's messages, have been checked. */
  readonly checked = { commits: 0, messages: 0 };
  private readonly known = new Map<
    Player,
    { tick: number; view: View; spawned: Map<number, unknown>; boom: number; synced: boolean }
  >();

  constructor(private readonly table: Table) {
    table.poll = (player) => this.poll(player);
  }

  /** Stops the changes, and checks that every replica reaches the last commit. */
  async settle(): Promise<void> {
    await this.table.tell("on_tick = None");
    await this.table.run(4);
    for (const { client, replica } of this.table.players) {
      const last = await this.table.ask<View>(`expected(world.tick, ${client.id})`);
      assert.deepEqual(contents(replica), new Map(last.entities));
    }
  }

  private async poll(player: Player): Promise<void> {
    const { client, replica } = player;
    const view = { entities: [], mine: null };
    const known = this.known.get(player) ?? {
      tick: 0,
      view,
      spawned: new Map<number, unknown>(),
      boom: -1,
      synced: false,
    };
    this.known.set(player, known);
    assert.equal(replica.tick, known.tick, "it may change only inside a poll");

    for (const event of client.poll()) {
      if (event.kind === "spawned") {
        ok(!known.spawned.has(event.id));
        assert.equal(event.type, event.entity.$type);
        known.spawned.set(event.id, event.entity);
      } else if (event.kind === "despawned") {
        assert.equal(known.spawned.get(event.id), event.entity);
        known.spawned.delete(event.id);
      } else if (event.kind === "synced") {
        known.synced = true;
      } else if (event.kind === "received" && event.type === "Boom") {
        ok(replica.tick >= (await this.table.ask<number>(`booms[${event.message.id}]`)));
        ok(event.message.id > known.boom);
        known.boom = event.message.id;
        this.checked.messages++;
      } else if (event.kind === "disconnected") {
        assert.fail(event.detail);
      }
    }

    ok(replica.tick >= known.tick);
    if (replica.tick > known.tick) {
      known.tick = replica.tick;
      known.view = await this.table.ask<View>(`expected(${known.tick}, ${client.id})`);
      this.checked.commits++;
    }
    const entities = contents(replica);
    assert.deepEqual([entities, replica.mine], [new Map(known.view.entities), known.view.mine]);
    assert.equal(entities.size, known.spawned.size);
    ok(known.synced || !entities.size);
    for (const [id, entity] of known.spawned) assert.equal(replica.get(id), entity);
    replica.smooth(Ship);
  }
}
