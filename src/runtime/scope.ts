import { isPromise } from 'node:util/types';
import { invalidArgument, LanewiseError } from '../core/errors.js';
import { show } from '../core/options.js';
import type { Resources, Scope } from './device-api.js';

type Maker = Exclude<keyof Resources, 'scope'>;

class ResourceScope implements Scope {
  readonly alloc = this.#owning('alloc');
  readonly upload = this.#owning('upload');
  readonly unified = this.#owning('unified');
  readonly pinned = this.#owning('pinned');
  readonly arena = this.#owning('arena');
  readonly capture = this.#owning('capture');
  readonly #device: Resources;
  readonly #parent: ResourceScope | undefined;
  #owned: Set<Disposable> | undefined = new Set();

  constructor(device: Resources, parent: ResourceScope | undefined) {
    this.#device = device;
    this.#parent = parent;
    parent?.adopt(this);
  }

  scope(): Scope;
  scope<T>(work: (scope: Scope) => T): T;
  scope(work?: (scope: Scope) => unknown): unknown {
    return within(new ResourceScope(this.#device, this), work);
  }

  keep<T extends Disposable>(resource: T): T {
    if (!this.#requireOpen().delete(resource))
      throw invalidArgument(`keep takes what this scope holds, not ${show(resource)}.`);
    return this.#parent?.adopt(resource) ?? resource;
  }

  adopt<T extends Disposable>(resource: T): T {
    if (typeof resource?.[Symbol.dispose] !== 'function')
      throw invalidArgument(`adopt takes something with Symbol.dispose, not ${show(resource)}.`);
    this.#requireOpen().add(resource);
    return resource;
  }

  /** Last made, first disposed. One that throws does not spare the rest. */
  dispose(): void {
    const owned = [...(this.#owned ?? [])];
    this.#owned = undefined;
    if (this.#parent) this.#parent.#owned?.delete(this);
    const errors: unknown[] = [];
    for (const resource of owned.reverse()) {
      try {
        resource[Symbol.dispose]();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors[0];
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  #requireOpen(): Set<Disposable> {
    if (!this.#owned) throw new LanewiseError('USE_AFTER_CLOSE', 'The scope has ended.');
    return this.#owned;
  }

  #owning<M extends Maker>(maker: M): Resources[M] {
    const make = (...args: unknown[]): Disposable => {
      this.#requireOpen();
      return this.adopt(Reflect.apply(this.#device[maker], this.#device, args));
    };
    return make as Resources[M];
  }
}

function within(scope: Scope, work: ((scope: Scope) => unknown) | undefined): unknown {
  if (work === undefined) return scope;
  let result: unknown;
  try {
    if (typeof work !== 'function') throw invalidArgument(`scope takes a function, not ${show(work)}.`);
    result = work(scope);
    return isPromise(result) ? result.finally(() => scope.dispose()) : result;
  } finally {
    if (!isPromise(result)) scope.dispose();
  }
}

export function openScope(device: Resources, work: ((scope: Scope) => unknown) | undefined): unknown {
  return within(new ResourceScope(device, undefined), work);
}
