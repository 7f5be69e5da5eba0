// Prints the HIP devices, or why there are none.
import { hipDriver } from '../../../src/backends/hip/index.js';

console.log(await hipDriver.list().catch(({ code, message }) => `${code}: ${message}`));
