import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate } from 'node:timers/promises';
import * as cuda from '../../src/backends/cuda/api/constants.js';
import { KIB } from '../../src/core/sizes.js';
import { range } from '../conformance/harness.js';
import { CudaModel } from '../support/cuda-model/index.js';
import { Client, ptx, slot } from './client.js';

const { CUDA_ERROR_INVALID_VALUE: INVALID_VALUE, CUDA_ERROR_INVALID_HANDLE: INVALID_HANDLE } = cuda;

test('only the version can be had before cuInit, which needs a device', () => {
  const { cu } = new CudaModel({ deviceCount: 0, driverVersion: 12_040 });
  const value = new Int32Array(1);
  assert.deepEqual([cu.cuDriverGetVersion(value), value[0]], [0, 12_040]);
  assert.equal(cu.cuInit(0), cuda.CUDA_ERROR_NO_DEVICE);
  assert.equal(cu.cuDeviceGetCount(value), cuda.CUDA_ERROR_NOT_INITIALIZED);
});

test('each thread has its own current context, and sees only shared arrays', async () => {
  const { model, context } = new Client();
  await model.onThread(async (thread) => {
    assert.equal(await thread.cuMemAlloc(slot(), 8), cuda.CUDA_ERROR_INVALID_CONTEXT);
    await thread.cuCtxPushCurrent(context);
    assert.equal(await thread.cuMemAlloc(slot(), 8), 0);
    await assert.rejects(thread.cuMemAlloc(new BigUint64Array(1), 8), /SharedArrayBuffer/);
    await thread.cuCtxPopCurrent(slot());
  });
  await assert.rejects(
    model.onThread((thread) => thread.cuCtxPushCurrent(context)),
    /still current/,
  );
});

test('a handle is good for one kind of object, in one context, until it is destroyed', () => {
  const client = new Client({ deviceCount: 2 });
  const { cu, stream } = client;
  client.refuses(cu.cuEventQuery(stream), INVALID_HANDLE, /Event/);
  const module = client.load(ptx(''));
  const entry = client.entry(module);
  client.refuses(cu.cuModuleGetFunction(slot(), module, 'other'), cuda.CUDA_ERROR_NOT_FOUND, /other/);
  client.succeeds(cu.cuModuleUnload(module));
  client.refuses(client.launch(entry, {}, [0n]), INVALID_HANDLE, /Function/);
  client.succeeds(cu.cuCtxPushCurrent(client.create((handle) => cu.cuDevicePrimaryCtxRetain(handle, 1))));
  client.refuses(cu.cuStreamSynchronize(stream), INVALID_HANDLE, /current context/);
  client.succeeds(cu.cuDevicePrimaryCtxRelease(1));
  client.refuses(cu.cuMemAlloc(slot(), 8), cuda.CUDA_ERROR_CONTEXT_IS_DESTROYED, /released/);
});

test('memory runs out, and copies stay within one allocation', () => {
  const client = new Client({ memoryBytes: 1000 });
  const { cu, stream, model } = client;
  const address = client.allocate(600);
  client.refuses(cu.cuMemAlloc(slot(), 600), cuda.CUDA_ERROR_OUT_OF_MEMORY, /not free/);
  client.refuses(cu.cuMemAlloc(slot(), 0), INVALID_VALUE, /empty/);
  client.refuses(cu.cuMemsetD8Async(address + 1n, 0, 600, stream), INVALID_VALUE, /within one/);
  client.refuses(cu.cuMemcpyDtoDAsync(address + 8n, address, 9, stream), INVALID_VALUE, /overlap/);
  assert.throws(
    () => cu.cuMemcpyHtoDAsync(address, model.addressOf(new Uint8Array(4)), 5, stream),
    /Segmentation/,
  );
  assert.throws(() => cu.cuMemsetD8Async(address, 256, 1, stream), TypeError);
  client.refuses(cu.cuMemFree(address + 256n), INVALID_VALUE, /start/);
  client.succeeds(cu.cuMemFree(address));
  client.refuses(cu.cuMemFree(address), INVALID_VALUE, /live/);
  assert.equal(model.live.deviceBytes, 0);
});

test('pinned memory is read and written when a copy runs, not when it is issued', () => {
  const client = new Client();
  const { cu, stream, model } = client;
  const [device, pinned] = [client.allocate(1), client.create((address) => cu.cuMemHostAlloc(address, 2, 0))];
  const bytes = model.view(pinned, 2).fill(1);
  client.succeeds(cu.cuMemcpyHtoDAsync(device, pinned, 1, stream));
  client.succeeds(cu.cuMemcpyDtoHAsync(pinned + 1n, device, 1, stream));
  bytes[0] = 2;
  assert.equal(bytes[1], 1);
  client.succeeds(cu.cuStreamSynchronize(stream));
  assert.equal(bytes[1], 2);
});

test('one stream overtakes another unless an event orders them', () => {
  const seen = (ordered: boolean) =>
    range(8).map((seed) => {
      const client = new Client({ seed });
      const { cu, stream } = client;
      const [address, earlier] = [client.allocate(1), client.newStream()];
      const event = client.create((handle) => cu.cuEventCreate(handle, 0));
      client.succeeds(cu.cuMemsetD8Async(address, 7, 1, earlier));
      client.succeeds(cu.cuEventRecord(event, earlier));
      if (ordered) client.succeeds(cu.cuStreamWaitEvent(stream, event, 0));
      // The wait is for the record above, and not for this later one.
      client.succeeds(cu.cuEventRecord(event, client.newStream()));
      const byte = new Uint8Array(1);
      client.succeeds(client.read(address, byte));
      return byte[0] === 7;
    });
  assert.ok(seen(false).includes(false));
  assert.ok(!seen(true).includes(false));
});

test('work that shares memory across streams is reported, unless an event or the host came between', () => {
  const racesWith = (between: 'nothing' | 'an event' | 'the host', offset = 0n) => {
    const client = new Client({ findsRaces: true });
    const { cu, stream, model } = client;
    const entry = client.entry(client.load(ptx('ld.global.u32 %r0, [%out];')));
    const [address, earlier] = [client.allocate(8), client.newStream()];
    const event = client.create((handle) => cu.cuEventCreate(handle, 0));
    cu.cuMemsetD8Async(address + offset, 7, 4, earlier);
    cu.cuEventRecord(event, earlier);
    if (between === 'an event') cu.cuStreamWaitEvent(stream, event, 0);
    if (between === 'the host') cu.cuEventSynchronize(event);
    client.succeeds(client.launch(entry, {}, [address]));
    client.succeeds(cu.cuMemFree(address));
    return model.races.length;
  };
  assert.deepEqual(
    [racesWith('nothing'), racesWith('nothing', 4n), racesWith('an event'), racesWith('the host')],
    [1, 0, 0, 0],
  );
});

test('a capture runs nothing, and its graph may not name freed memory', () => {
  const client = new Client();
  const { cu, stream } = client;
  const entry = client.entry(client.load(ptx('st.global.u8 [%out], 7;')));
  const [address, byte] = [client.allocate(1), new Uint8Array(1)];
  client.succeeds(cu.cuStreamBeginCapture(stream, cuda.CU_STREAM_CAPTURE_MODE_RELAXED));
  client.succeeds(client.launch(entry, {}, [address]));
  client.refuses(client.read(address, byte), INVALID_VALUE, /captures only/);
  const graph = client.create((handle) => cu.cuStreamEndCapture(stream, handle));
  const executable = client.create((handle) => cu.cuGraphInstantiate(handle, graph, null, null, 0));
  client.succeeds(client.read(address, byte));
  assert.notEqual(byte[0], 7);
  client.succeeds(cu.cuGraphLaunch(executable, stream));
  client.succeeds(client.read(address, byte));
  assert.equal(byte[0], 7);
  client.succeeds(cu.cuMemFree(address));
  client.refuses(cu.cuGraphLaunch(executable, stream), INVALID_VALUE, /freed memory/);
});

test('only timed events that are over can be measured, and only managed memory takes hints', () => {
  const client = new Client();
  const { cu, stream } = client;
  const [timed, untimed] = [0, cuda.CU_EVENT_DISABLE_TIMING].map((flags) =>
    client.create((handle) => cu.cuEventCreate(handle, flags)),
  );
  const elapsed = (event: bigint) => cu.cuEventElapsedTime(new Float32Array(1), event, event);
  assert.equal(elapsed(timed), INVALID_HANDLE);
  for (const event of [timed, untimed]) cu.cuEventRecord(event, stream);
  assert.equal(elapsed(timed), cuda.CUDA_ERROR_NOT_READY);
  cu.cuStreamSynchronize(stream);
  assert.deepEqual([elapsed(timed), elapsed(untimed)], [0, INVALID_HANDLE]);
  client.refuses(cu.cuMemAdvise(client.allocate(8), 8, 1, 0), INVALID_VALUE, /not managed/);
  client.refuses(cu.cuMemPrefetchAsync(client.allocate(8), 8, 0, stream), INVALID_VALUE, /not managed/);
});

test('a paused device keeps other threads waiting, and the main thread may not wait', async () => {
  const client = new Client();
  const { cu, stream, model, context } = client;
  const event = client.create((handle) => cu.cuEventCreate(handle, 0));
  const resume = model.pause();
  client.succeeds(cu.cuEventRecord(event, stream));
  const waited = model.onThread((thread) =>
    Promise.all([
      thread.cuCtxPushCurrent(context),
      thread.cuEventSynchronize(event),
      thread.cuCtxPopCurrent(slot()),
    ]),
  );
  for (const _ of range(10)) {
    await setImmediate();
    assert.equal(cu.cuEventQuery(event), cuda.CUDA_ERROR_NOT_READY);
  }
  assert.throws(() => cu.cuStreamSynchronize(stream), /blocks the event loop/);
  resume();
  assert.deepEqual([...(await waited), cu.cuEventQuery(event)], [0, 0, 0, 0]);
});

test('a launch has to fit the device and the kernel', () => {
  const client = new Client({ architecture: 75 });
  const [free, bounded, fixed] = ['', '.maxntid 64', '.reqntid 64'].map((directive) =>
    client.entry(client.load(ptx('', { target: 75, directive }))),
  );
  client.refuses(client.launch(free, { threads: 1025 }, [0n]), INVALID_VALUE, /block/);
  client.refuses(client.launch(free, { blocks: 0 }, [0n]), INVALID_VALUE, /grid/);
  client.refuses(
    client.cu.cuLaunchKernel(free, 1, 65_536, 1, 1, 1, 1, 0, client.stream, null, null),
    INVALID_VALUE,
    /grid/,
  );
  client.refuses(client.launch(free, {}, []), INVALID_VALUE, /parameter/);
  client.refuses(client.launch(bounded, { threads: 65 }, [0n]), INVALID_VALUE, /maxntid/);
  client.refuses(client.launch(fixed, { threads: 32 }, [0n]), INVALID_VALUE, /reqntid/);

  const optIn = (bytes: number) =>
    client.cu.cuFuncSetAttribute(free, cuda.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  client.refuses(client.launch(free, { sharedBytes: 48 * KIB + 1 }, [0n]), INVALID_VALUE, /dynamic shared/);
  client.refuses(optIn(64 * KIB + 1), INVALID_VALUE, /less shared/);
  client.succeeds(optIn(64 * KIB));
  client.succeeds(client.launch(free, { sharedBytes: 64 * KIB }, [0n]));
});

test('a fault shows at a later call, and stays until the context is made anew', () => {
  const client = new Client();
  const { cu } = client;
  client.succeeds(client.launch(client.entry(client.load(ptx('st.global.u32 [%out], %t;'))), {}, [0n]));
  assert.equal(cu.cuStreamSynchronize(client.stream), cuda.CUDA_ERROR_ILLEGAL_ADDRESS);
  assert.equal(cu.cuMemAlloc(slot(), 8), cuda.CUDA_ERROR_ILLEGAL_ADDRESS);
  client.succeeds(cu.cuDevicePrimaryCtxRelease(0));
  client.succeeds(cu.cuDevicePrimaryCtxRetain(slot(), 0));
  client.succeeds(cu.cuMemAlloc(slot(), 8));
});

test('an injected failure hits one call', () => {
  const { cu, model } = new Client();
  model.failNext('cuMemAlloc', cuda.CUDA_ERROR_UNKNOWN, 1);
  assert.deepEqual(
    range(3).map(() => cu.cuMemAlloc(slot(), 8)),
    [0, cuda.CUDA_ERROR_UNKNOWN, 0],
  );
  assert.equal(model.live.deviceBytes, 16);
});

function link(client: Client, text: string) {
  const { cu, model } = client;
  const log = new Uint8Array(200);
  const options = Int32Array.of(cuda.CU_JIT_ERROR_LOG_BUFFER, cuda.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  const values = BigUint64Array.of(model.addressOf(log), BigInt(log.length));
  const state = client.create((handle) => cu.cuLinkCreate(2, options, values, handle));
  const result = cu.cuLinkAddData(
    state,
    cuda.CU_JIT_INPUT_PTX,
    client.text(text),
    text.length + 1,
    'test',
    0,
    null,
    null,
  );
  return { state, result, log: Buffer.from(log).toString('utf8', 0, Number(values[1])) };
}

test('the compiler logs its errors, and refuses PTX newer than the driver', () => {
  const client = new Client({ driverVersion: 11_080 });
  const { result, log } = link(client, ptx('frob;'));
  assert.equal(result, cuda.CUDA_ERROR_INVALID_PTX);
  assert.match(log, /line 8; error.*'frob'$/);
  assert.equal(link(client, ptx('', { version: '8.0' })).result, cuda.CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
});

test('a cubin loads elsewhere, if it is whole and for that architecture', () => {
  const maker = new Client();
  const { state } = link(maker, ptx('st.global.u32 [%out], 42;'));
  const size = slot();
  const lent = maker.model.view(
    maker.create((address) => maker.cu.cuLinkComplete(state, address, size)),
    Number(size[0]),
  );
  const cubin = lent.slice();
  maker.succeeds(maker.cu.cuLinkDestroy(state));
  assert.notDeepEqual(lent, cubin);

  const load = ({ cu, model }: Client, image: Uint8Array, module = slot()) =>
    cu.cuModuleLoadData(module, model.addressOf(image));
  const [user, out] = [new Client(), new Int32Array(1)];
  user.succeeds(user.run(user.entry(user.create((module) => load(user, cubin, module))), {}, out));
  assert.equal(out[0], 42);
  assert.equal(load(user, cubin.slice(0, -1)), cuda.CUDA_ERROR_INVALID_IMAGE);
  assert.equal(load(new Client({ architecture: 80 }), cubin), cuda.CUDA_ERROR_NO_BINARY_FOR_GPU);
});
