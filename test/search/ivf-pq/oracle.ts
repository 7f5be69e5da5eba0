import assert from 'node:assert/strict';
import type { DeviceRuntime } from '../../../src/runtime/device.js';
import { withScratch } from '../../../src/runtime/scratch.js';
import type { Space, Structure } from '../../../src/search/approximate/structure.js';
import { distance, rowOf, type savedFrom } from '../ivf/fixtures.js';

export type Saved = Awaited<ReturnType<typeof savedFrom>>;
export type Geometry = Omit<Space, 'device'>;

/** Every row of a saved structure, read bit by bit. */
export function decode({ parameters, arrays }: Saved, { dimension, stride }: Geometry) {
  const { subVectors, bits } = parameters;
  const rowBits = 32 * Math.ceil((subVectors * bits) / 32);
  const columns: number[][] = [];
  for (let first = 0; first < dimension; first += columns[columns.length - 1].length) {
    const length = Math.ceil((dimension - first) / (subVectors - columns.length));
    columns.push(Array.from({ length }, (_, n) => first + n));
  }
  const entry = (column: number, code: number) => arrays.codebooks[column * 2 ** bits + code];
  const rows = Array.from(arrays.ids, (id, slot) => {
    const list = arrays.starts.findIndex((start) => start > slot) - 1;
    const centroid = rowOf(arrays.centroids as Float32Array, list, stride);
    const values = centroid.slice();
    const codes = columns.map((own, subVector) => {
      let code = 0;
      for (let n = 0, at = slot * rowBits + subVector * bits; n < bits; n++, at++)
        code |= ((arrays.codes[at >> 5] >>> (at & 31)) & 1) << n;
      for (const column of own) values[column] += entry(column, code);
      return code;
    });
    return { id, list, centroid, codes, values };
  });
  return { columns, entry, rows };
}

/** Each code names the nearest entry. Gives the share of the residuals' energy that the codes lose. */
export function assertEncoded(saved: Saved, geometry: Geometry, values: Float32Array) {
  const { columns, entry, rows } = decode(saved, geometry);
  let [lost, energy] = [0, 0];
  for (const { id, centroid, codes } of rows) {
    const row = rowOf(values, id, geometry.stride);
    energy += distance(row, centroid);
    for (const [subVector, own] of columns.entries()) {
      const error = (code: number) =>
        own.reduce((sum, at) => sum + (Math.fround(row[at] - centroid[at]) - entry(at, code)) ** 2, 0);
      const chosen = error(codes[subVector]);
      lost += chosen;
      for (let code = 0; code < 2 ** saved.parameters.bits; code++)
        if (error(code) * 1.001 < chosen)
          assert.fail(`entry ${code} is nearer to part ${subVector} of row ${id}`);
    }
  }
  return lost / energy;
}

export interface Question {
  queries: Float32Array;
  effort: number;
  k?: number;
  allowed?: Uint8Array;
  hidden?: Int32Array;
}

export async function ask(device: DeviceRuntime, structure: Structure, stride: number, question: Question) {
  const { effort, k = 10 } = question;
  const count = question.queries.length / stride;
  const inputs = {
    queries: device.upload(question.queries),
    allowed: device.upload(question.allowed ?? new Uint8Array()),
    hidden: device.upload(question.hidden ?? new Int32Array()),
  };
  const answers = await withScratch(device, async (scratch) => {
    const commands = device.commands();
    const batch = { ...inputs, count, k, effort } as Parameters<Structure['search']>[2];
    const { width, ids, distances } = structure.search(commands, scratch, batch);
    const [found, values] = [new Int32Array(ids.length), new Float32Array(ids.length)];
    await commands.read(ids, found).read(distances, values).submit();
    const places = Array.from(found, (id, n) => ({ id, distance: values[n] }));
    return Array.from({ length: count }, (_, query) => places.slice(query * width, (query + 1) * width));
  });
  for (const buffer of Object.values(inputs)) buffer.dispose();
  return answers;
}

/** The candidates are the eligible rows of the nearest lists that decode nearest, and have those distances. */
export async function assertScans(
  device: DeviceRuntime,
  structure: Structure,
  saved: Saved,
  geometry: Geometry,
  question: Question,
) {
  const { stride, measure } = geometry;
  const { queries, effort, k = 10, allowed, hidden } = question;
  const { rows } = decode(saved, geometry);
  const energy = rows.reduce(
    (sum, { values, centroid }) => sum + distance(values, centroid) / rows.length,
    0,
  );
  const hasByteTables = device.capabilities.schedule === 'tasks' && saved.parameters.bits === 4;
  for (const [query, places] of (await ask(device, structure, stride, question)).entries()) {
    const target = rowOf(queries, query, stride);
    const toList = (list: number) =>
      distance(target, rowOf(saved.arrays.centroids as Float32Array, list, stride), measure);
    const found = places.filter(({ id }) => id !== -1);
    const nearest = [...Array(saved.parameters.lists).keys()].sort((a, b) => toList(a) - toList(b));
    // Under l2 the number of lists varies, short of all, so only those that show are held to account.
    const probed =
      measure === 'dot' || effort === nearest.length
        ? nearest.slice(0, effort)
        : rows.filter(({ id }) => found.some((hit) => hit.id === id)).map(({ list }) => list);
    assert.notEqual(probed.length, 0);
    const eligible = rows.filter(
      ({ id, list }) => probed.includes(list) && allowed?.[id] !== 0 && hidden?.[query] !== id,
    );
    const expected = new Map(eligible.map(({ id, values }) => [id, distance(target, values, measure)]));
    assert.ok(places.length >= k, 'too few places');
    assert.equal(new Set(found.map(({ id }) => id)).size, Math.min(places.length, expected.size));

    const worst = Math.max(...found.map((hit) => hit.distance));
    const scale = measure === 'dot' ? distance(target, new Float32Array(stride)) : Math.max(worst, energy);
    const [exact, rounded] = [1e-3 * scale, (hasByteTables ? 0.05 : 1e-3) * scale];
    for (const hit of found) {
      const error = Math.abs(hit.distance - (expected.get(hit.id) ?? NaN));
      assert.ok(
        error <= (saved.parameters.rerank ? rounded : exact),
        `row ${hit.id} is off by ${error} of ${scale}`,
      );
      expected.delete(hit.id);
    }
    for (const [id, value] of expected) assert.ok(value >= worst - 2 * rounded, `row ${id} was passed over`);
  }
}
