import assert from 'node:assert/strict';
import { test } from 'node:test';
import { LanewiseError } from '../../src/index.js';
import { interpreterDevice } from '../support/interpreter-device.js';
import { failure } from './support.js';

test('the failure of work that nobody awaits is reported once, by the next call to finish', async (t) => {
  await using device = interpreterDevice();
  const failOnce = () =>
    t.mock.method(
      device.backend,
      'submit',
      () => Promise.reject(new LanewiseError('DEVICE_LOST', 'The upload failed.')),
      { times: 1 },
    );
  failOnce();
  const buffer = device.upload(Int32Array.of(1));
  await assert.rejects(buffer.read(), failure('DEVICE_LOST', /upload failed/));
  assert.equal((await buffer.read()).length, 1);
  failOnce();
  device.alloc('i32', 1);
  await assert.rejects(device.synchronize(), failure('DEVICE_LOST', /upload failed/));
  assert.equal(await device.synchronize(), undefined);
});
