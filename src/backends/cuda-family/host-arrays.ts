/** Room for the driver to write a handle, an address or a size, from any thread. */
export const newSlot = (): BigUint64Array => new BigUint64Array(new SharedArrayBuffer(8));

/** Bytes that the driver can reach from any thread. */
export const sharedBytes = (length: number): Uint8Array => new Uint8Array(new SharedArrayBuffer(length));

/** The string that the driver wrote. */
export function textIn(bytes: Uint8Array): string {
  return Buffer.from(bytes).toString().split('\0', 1)[0].trim();
}

const inUse = new Set<object>();

/** The collector cannot see that the driver has an array's address, so this holds the arrays during `work`. */
export async function holding<T>(arrays: ArrayBufferView[], work: () => Promise<T>): Promise<T> {
  inUse.add(arrays);
  try {
    return await work();
  } finally {
    inUse.delete(arrays);
  }
}

/** A copy that any thread can read. It ends with a NUL, as text has to. */
export function sharedCopy(bytes: Uint8Array): Uint8Array {
  const copy = sharedBytes(bytes.length + 1);
  copy.set(bytes);
  return copy;
}
