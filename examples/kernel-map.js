// A map: each thread turns one element into one result, and no thread needs another.
import assert from 'node:assert/strict';
import { input, kernel, openDevice, output } from 'lanewise';

const toFahrenheit = kernel(
  { name: 'toFahrenheit', args: { celsius: input('f32'), fahrenheit: output('f32') } },
  (g, { celsius, fahrenheit }) => {
    const i = g.global.x;
    if (i < celsius.length) fahrenheit[i] = (celsius[i] * 9) / 5 + 32;
  },
);

const celsius = Float32Array.of(-40, 0, 35, 100);
const fahrenheit = new Float32Array(celsius.length);
const device = await openDevice();
await device.launch(toFahrenheit, { celsius, fahrenheit });
await device.close();

assert.deepEqual([...fahrenheit].map(Math.round), [-40, 32, 95, 212]);
console.log(`${celsius.join(', ')} °C are ${[...fahrenheit].map(Math.round).join(', ')} °F.`);
