"""Fill one shard: draw, distil and top up, a bounded number of times."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from dialaug.augmentation.distil import JUDGED, Distiller
from dialaug.augmentation.schemes import Proposer


def fill(
    proposer: Proposer,
    distiller: Distiller,
    wanted: np.ndarray,
    attempts: tuple[int, int],
    seed: int,
    on_progress: Callable[[int], None],
) -> pa.Table:
    """Return every candidate drawn, judged. `wanted` is the number of new pairs for each source.

    Each attempt draws one candidate for every source that is still short. So a batch holds no two
    siblings and can be judged at once, and no source ever gets more than it wants.

    `attempts` are the plain ones and then the bold ones, which get a source such as "Hi" past its stock replies.
    """
    missing = wanted.copy()
    judged = [JUDGED.empty_table()]
    for attempt in range(sum(attempts)):
        sources = np.flatnonzero(missing)
        if not len(sources):
            break
        judged.append(distiller.judge(proposer.draw(sources, attempt, seed, bold=attempt >= attempts[0])))
        kept = judged[-1]["reason"].is_null().to_numpy()
        proposer.hear(sources, kept)
        missing[sources] -= kept
        on_progress(int((wanted - missing).sum()))
    return pa.concat_tables(judged)
