import { type AnyFunction, sourceOf } from './definition.js';
import { helperDefinition } from './fn.js';

/** Users keep checksums in allow-lists, so a change to the encoding is a breaking change, and takes a new number. */
const SCHEME = 'lanewise kernel 1\n';

function constantText(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'symbol') return 'unusable';
  return Object.is(value, -0) ? '-0' : String(value);
}

/** The SHA-256, in hexadecimal, of the kinds of value that `snapshotOf` leaves. Keys count in their order. */
export function checksumOf(description: object): string {
  // Most programs never ask for a checksum, and should not pay for loading the module.
  const hash = process.getBuiltinModule('node:crypto').createHash('sha256').update(SCHEME);
  const places = new Map<unknown, number>();
  const write = (token: string): void => void hash.update(`${token}\n`);

  function visit(value: unknown): void {
    if (Object(value) !== value) write(constantText(value));
    else if (places.has(value)) write(`same as ${places.get(value)}`);
    else {
      places.set(value, places.size);
      if (typeof value === 'function') visitFunction(value as AnyFunction);
      else visitFields(value as object);
    }
  }

  function visitFunction(host: AnyFunction): void {
    const helper = helperDefinition(host);
    // JavaScript reads both line endings alike, and a checkout may have either.
    const source = sourceOf(helper?.body ?? host).replaceAll('\r\n', '\n');
    write(`${helper ? 'helper' : 'function'} ${JSON.stringify(source)}`);
    if (helper) visit(helper.uses);
  }

  function visitFields(host: object): void {
    const fields = Object.entries(host);
    write(`${Array.isArray(host) ? 'array' : 'object'} ${fields.length}`);
    for (const [key, field] of fields) {
      write(JSON.stringify(key));
      visit(field);
    }
  }

  visit(description);
  return hash.digest('hex');
}
