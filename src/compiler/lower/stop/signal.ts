import { PARAMS } from '../../../core/backend.js';
import type { Builder } from '../../ir/builder.js';
import type { GlobalMemory, Program, ScratchMemory, Value } from '../../ir/program.js';
import { FALSE, i32 } from '../../ir/values.js';

/** The stop flag's buffer, and the code by which a thread or a whole group learns that it is raised. */
export class StopSignal {
  readonly buffer: GlobalMemory;
  /** It stays 0 for as long as the group goes on. */
  private readonly ballotBox: ScratchMemory = {
    space: 'shared',
    name: 'stopVote',
    element: 'i32',
    length: 1,
  };
  private readonly b: Builder;

  constructor(b: Builder, program: Program) {
    this.b = b;
    this.buffer = {
      space: 'global',
      name: 'stopFlag',
      element: 'i32',
      binding: program.buffers.length,
      writable: false,
      hostWrites: true,
      // Nothing reads this length, so it takes no room in the scalar block.
      lengthParam: PARAMS.groupCount,
    };
  }

  /** Two threads may get different answers. */
  poll(): Value {
    return this.b.ne(this.readFlag(), 0);
  }

  /** The group's first look at the flag, which has to come before any `vote`. */
  openVoting(): Value {
    const { b } = this;
    b.if(b.eq(b.thread(), 0), () => b.store(this.ballotBox, i32(0), this.readFlag()));
    return this.count();
  }

  pollTogether(): Value {
    const { b } = this;
    const [seen] = b.if(
      b.eq(b.thread(), 0),
      () => [this.poll()],
      () => [FALSE],
    );
    return this.vote(seen);
  }

  /** Whether any thread of the group has seen the flag. */
  vote(seen: Value): Value {
    const { b } = this;
    b.if(
      seen,
      () => void b.effect({ op: 'atomic', memory: this.ballotBox, kind: 'or' }, [i32(0), i32(1)], ['i32']),
    );
    return this.count();
  }

  /** Without the second barrier, a slow thread could read a fast one's next vote, and leave alone. */
  private count(): Value {
    const { b } = this;
    b.barrier();
    const votes = b.load(this.ballotBox, i32(0));
    b.barrier();
    return b.ne(votes, 0);
  }

  private readFlag(): Value {
    return this.b.effect({ op: 'atomic', memory: this.buffer, kind: 'load' }, [i32(0)], ['i32'])[0];
  }
}
