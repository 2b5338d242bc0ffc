"""Generated slates, and what RecTools 0.19.0 makes of them.

RecTools needs older versions of attrs and NumPy than this project pins, so its figures are kept
here. To compute them again, run this file with the Python of an environment that has `rectools`.
"""

import numpy as np

USERS, ITEMS, K = 40, 211, 10
VECTORS = np.sin(np.outer(np.arange(1, ITEMS + 1), np.arange(1, 7)) ** 1.5) + 0.4
SLATES = [[(user * user + 7 * place) % 150 for place in range(K)] for user in range(USERS)]
LIKED = [
    sorted({(user * user + (user % 5 + 1) * step) % ITEMS for step in range(3, 5 + user)})
    for user in range(USERS)
]

FIGURES = {
    "ndcg": 0.09770259006169804,
    "recall": 0.054495611385988484,
    "intra_list_diversity": 0.7692772359791248,
    "coverage": 0.7109004739336493,
}

if __name__ == "__main__":
    import pandas as pd
    from rectools import metrics
    from scipy.spatial.distance import cosine

    class Cosine(metrics.PairwiseDistanceCalculator):
        def _get_distances_for_item_pairs(self, first, second):
            return np.array([cosine(*VECTORS[[a, b]]) for a, b in zip(first, second, strict=True)])

    served = pd.DataFrame(
        [(user, item, at + 1) for user in range(USERS) for at, item in enumerate(SLATES[user])],
        columns=["user_id", "item_id", "rank"],
    )
    liked = pd.DataFrame(
        [(user, item) for user in range(USERS) for item in LIKED[user]],
        columns=["user_id", "item_id"],
    )
    print("ndcg", metrics.NDCG(K, divide_by_achievable=True).calc(served, liked))
    print("recall", metrics.Recall(K).calc(served, liked))
    print("intra_list_diversity", metrics.IntraListDiversity(K, Cosine()).calc(served))
    print("coverage", metrics.CatalogCoverage(K, normalize=True).calc(served, range(ITEMS)))
