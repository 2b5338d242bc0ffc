"""A catalogue as it stood at an earlier time, and what each user went on to like."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from slatewise.catalog import Catalog, Interactions
from slatewise.contract.columns import ID, Rows, keys_of
from slatewise.contract.errors import InputError
from slatewise_tools.ingest import learn_vectors, write_catalog


class Split(NamedTuple):
    """Interactions on either side of one moment. The same for all users, or one user's future
    would shape the vectors that another is judged by. Those with no time are on neither side."""

    time: float
    before: Interactions
    after: Interactions

    @classmethod
    def of(cls, catalog: Catalog, holdout: float) -> Split | None:
        """Hold out about the latest share `holdout`. None if times cannot tell two sides apart."""
        events = catalog.interactions()
        times = events.timestamps[~np.isnan(events.timestamps)]
        if not holdout or not len(times):
            return None
        time = float(np.quantile(times, 1 - holdout, method="higher"))
        before, after = events.timestamps < time, events.timestamps >= time
        return cls(time, events.take(before), events.take(after)) if before.any() else None

    def future_of(self, user: int) -> tuple[Rows, Rows]:
        """The items that a user's request may tell of, and those that they liked after it.

        A user known before the split asks at the split. A newcomer asks halfway through their
        interactions and brings the earlier half as history, as a visitor would.
        """
        later = self.after.take(np.arange(*self.after.users.searchsorted([user, user + 1])))
        told = np.zeros(len(later.items), np.bool_)
        if len(told) and not np.ptp(self.before.users.searchsorted([user, user + 1])):
            told = later.timestamps < later.timestamps[len(told) // 2]
        liked = later.weights > 0
        return later.items[told & liked], later.items[~told & liked]

    def write(self, catalog: Catalog, root: Path) -> None:
        """Write `catalog` without what came after. Vectors that were learnt are learnt again."""
        rows, user_ids = np.arange(len(catalog)), catalog.user_ids()
        users = [user for user in map(catalog.user, user_ids) if user]
        if model := catalog.manifest.model:
            if not (self.before.weights > 0).any():
                raise InputError("no earlier interaction is left to learn from; lower --holdout")
            vectors, user_vectors, model = learn_vectors(
                self.before,
                len(users),
                len(rows),
                catalog.dimension,
                regularization=model.regularization,
                alpha=model.alpha,
            )
        else:
            vectors = catalog.vectors(rows)
            user_vectors = catalog.arrays["users.vectors"][: len(users)]
        write_catalog(
            root,
            np.asarray(catalog.gather(ID, rows)),
            vectors,
            {name: catalog.gather(name, rows) for name in catalog.attributes},
            user_ids=keys_of(user_ids),
            user_vectors=user_vectors,
            user_features={n: [user.features[n] for user in users] for n in catalog.user_names},
            interactions=self.before,
            model=model,
        )
