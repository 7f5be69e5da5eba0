// Opt-in, because some hosts forbid managed memory.
import { describeDevice, figure, printTable } from '../report.mjs';
import { alternate, timed, withDevice } from '../timing.mjs';
import { onEachBackend } from './field.mjs';

const ROUND_TRIP_BYTES = 4e6;
const FIRST_TOUCH_BYTES = 256e6;
const SMALL_FIRST_TOUCH_BYTES = 8e6;
const TRIPS_A_ROUND = 10;
/** One float in each page. */
const PAGE_STEP = 1024;

function checkPages(array, expected) {
  for (let n = 0; n < array.length; n += PAGE_STEP)
    if (array[n] !== expected) throw new Error(`Element ${n} is ${array[n]}, not ${expected}.`);
}

/** The host fills an array, a kernel doubles it, and the host reads every page of the result. */
async function roundTrips(device, double, rounds) {
  const length = ROUND_TRIP_BYTES / 4;
  const [plain, resident, unified] = [
    new Float32Array(length),
    device.alloc('f32', length),
    device.unified('f32', length),
  ];
  const trip = (array, run) => () =>
    timed(async () => {
      array.fill(1);
      await run();
      checkPages(array, 2);
    });
  const launchOn = (values) => device.launch(double, { values });
  const turns = {
    copied: trip(plain, () =>
      Promise.all([resident.write(plain), launchOn(resident), resident.read({ into: plain })]),
    ),
    unified: trip(unified.array, () => launchOn(unified)),
    prefetched: trip(unified.array, async () => {
      await unified.prefetch('device');
      await launchOn(unified);
      await unified.prefetch('host');
    }),
  };
  const times = await alternate(Object.values(turns), rounds * TRIPS_A_ROUND);
  return { kind: unified.kind, ...Object.fromEntries(Object.keys(turns).map((name, n) => [name, times[n]])) };
}

/** A kernel's first pass over pages that the host has just written, and its second. */
async function firstTouch(device, double, bytes) {
  const values = device.unified('f32', bytes / 4);
  values.array.fill(1);
  const first = await timed(() => device.launch(double, { values }));
  const second = await timed(() => device.launch(double, { values }));
  checkPages(values.array, 4);
  return { bytes, first, second };
}

const measureOn = (backend, { rounds, small }) =>
  withDevice({ backend }, async (device, { kernel, inout }) => {
    const double = kernel(
      { name: 'double', threads: 256, args: { values: inout('f32') } },
      (g, { values }) => {
        values[g.global.x] *= 2;
      },
    );
    const trips = await roundTrips(device, double, rounds);
    const touch = await firstTouch(device, double, small ? SMALL_FIRST_TOUCH_BYTES : FIRST_TOUCH_BYTES);
    return { name: backend, device: device.info.name, software: device.info.software, trips, touch };
  });

export async function measureUnified(backends, settings) {
  const { results, notes } = await onEachBackend(backends, (backend) => measureOn(backend, settings));
  const columns = {
    Backend: ({ name }) => name,
    Device: describeDevice,
    Kind: ({ trips }) => trips.kind,
    '4 MB, copied': ({ trips }) => figure(trips.copied),
    Unified: ({ trips }) => figure(trips.unified),
    'Unified, prefetched': ({ trips }) => figure(trips.prefetched),
    'First touch': ({ touch }) => `${figure(touch.first)} for ${touch.bytes / 1e6} MB`,
    'Second touch': ({ touch }) => figure(touch.second),
  };
  printTable('Unified memory: ms for a round trip, and for a kernel on fresh pages', results, columns, notes);
  const lines = results.flatMap(({ trips, touch, ...line }) => [
    { ...line, touch, ms: Math.min(trips.unified, trips.prefetched) },
    { ...line, name: `${line.name} copies`, ms: trips.copied },
  ]);
  return { lines };
}
