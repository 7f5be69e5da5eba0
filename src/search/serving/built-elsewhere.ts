import type { DeviceRuntime } from '../../runtime/device.js';
import type { ApproximateName } from '../approximate/algorithms.js';
import { Approximation, type Snapshot } from '../approximate/approximation.js';
import type { BuildControl } from '../approximate/structure.js';
import { IndexCore } from '../index-core.js';
import type { IndexSettings } from '../index-options.js';
import { copyApproximation } from '../saved/saved-approximation.js';
import { restoreRows, saveRows } from '../saved/saved-rows.js';
import { Store } from '../store.js';

/** An index on the CPU. For each build it copies its rows to a GPU, and takes back what that made of them. */
export class BuiltElsewhere extends IndexCore {
  private readonly builder: DeviceRuntime;

  constructor(cpu: DeviceRuntime, builder: DeviceRuntime, settings: IndexSettings) {
    super(cpu, settings);
    this.builder = builder;
  }

  protected override async buildAfresh(
    snapshot: Snapshot,
    name: ApproximateName,
    control: BuildControl,
  ): Promise<Approximation> {
    const { builder, store: home, settings } = this;
    const { endId } = snapshot;
    const rows = saveRows(home, { shards: home.sealedShards, firstId: 0, endId });
    const store = new Store(builder, home.layout, home.metric);
    let built: Approximation | undefined;
    try {
      await restoreRows(
        store,
        { firstId: 0, sealedEnd: endId, endId, largest: home.largest },
        rows,
        control.signal,
      );
      // Nobody else uses this store, so there are no turns to take.
      built = await Approximation.build({ ...snapshot, store }, name, settings, control, (work) => work());
      return await copyApproximation(built, { from: store, to: home }, settings, control.signal);
    } finally {
      built?.dispose();
      store.dispose();
      builder.pool.slabs.trim(0);
    }
  }
}
