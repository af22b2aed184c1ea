// Replays a trace through @colyseus/schema. Reads a job from colyseus.py, and prints the result.

const { readFileSync } = require("node:fs");
const { schema, t, Decoder, Encoder, StateView } = require("@colyseus/schema");

const job = JSON.parse(readFileSync(0, "utf8"));
const zoned = job.views[0] !== null;
const RADIX = 36; // a map's keys are strings, and these are the shortest that are plain

Encoder.BUFFER_SIZE = 1 << 20;
const Monster = schema(
  { x: t.uint16(), y: t.uint16(), angle: t.uint8(), health: t.uint8(), kind: t.uint8() },
  "Monster",
);
const State = schema({ monsters: zoned ? t.map(Monster).view() : t.map(Monster) }, "State");

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

// Only the first `decoding` clients decode their patches.
function replay(decoding) {
  const state = new State();
  const encoder = new Encoder(state);
  const decoders = job.views.slice(0, decoding).map(() => new Decoder(new State()));
  const monsters = [];
  const watchers = Array.from({ length: job.cells }, () => new Set()); // the views of each cell
  const views = (zoned ? job.views : []).map((cells) => {
    const view = new StateView();
    for (const cell of cells) watchers[cell].add(view);
    return view;
  });

  function change(tick) {
    for (const [id] of tick.deaths) state.monsters.delete(id.toString(RADIX));
    for (const [[id, x, y, angle, health, kind], cell] of tick.spawns) {
      monsters[id] = new Monster({ x, y, angle, health, kind });
      state.monsters.set(id.toString(RADIX), monsters[id]);
      for (const view of watchers[cell]) view.add(monsters[id]);
    }
    for (const move of tick.moves) {
      const monster = monsters[move[0]];
      monster.x = move[1];
      monster.y = move[2];
      monster.angle = move[3];
    }
    for (const [id, health] of tick.hits) monsters[id].health = health;
    for (const [id, from, to] of zoned ? tick.crossings : []) {
      for (const view of watchers[from]) if (!watchers[to].has(view)) view.remove(monsters[id]);
      for (const view of watchers[to]) if (!watchers[from].has(view)) view.add(monsters[id]);
    }
  }

  function encode() {
    const cursor = { offset: 0 };
    const shared = encoder.encode(cursor);
    const sharedEnd = cursor.offset;
    const patches = zoned
      ? views.map((view) => encoder.encodeView(view, sharedEnd, cursor))
      : job.views.map(() => shared);
    encoder.discardChanges();
    return patches;
  }

  const seconds = [];
  const bytes = [];
  for (const tick of job.ticks) {
    const start = cpuSeconds();
    change(tick);
    const patches = encode();
    seconds.push(cpuSeconds() - start);
    bytes.push(patches.reduce((sum, patch) => sum + patch.length, 0));
    decoders.forEach((decoder, client) => decoder.decode(patches[client]));
  }
  const held = decoders.map((decoder) =>
    Array.from(decoder.state.monsters.entries(), ([key, { x, y, angle, health, kind }]) => [
      parseInt(key, RADIX), x, y, angle, health, kind,
    ]),
  );
  return { seconds, bytes, held };
}

for (let count = 0; count < job.rehearsals; count++) replay(1);
console.log(JSON.stringify(replay(job.views.length)));
