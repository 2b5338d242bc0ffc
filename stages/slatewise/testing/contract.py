"""The checks that every plugin should pass, as tests that an author inherits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from slatewise.contract.answers import Scores, Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Value
from slatewise.contract.context import Context
from slatewise.contract.rules import Cap
from slatewise.testing.trial import Trial
from slatewise.workers import Answer
from slatewise.workers.registry import Kind

_N, _D, _K = 30, 8, 5


class ContractTests:
    """Subclass this under a name that starts with `Test`, and set `plugin`.

    A call passes if it returns a valid answer: it does not raise, hang, crash or lie.
    """

    plugin: ClassVar[str]
    """The name of the plugin's entry point. Its package must be installed."""
    kind: ClassVar[Kind] = "reranker"
    params: ClassVar[Mapping[str, Any]] = {}
    attributes: ClassVar[Mapping[str, Sequence[Value]]] = {}
    """Example values for the columns that the plugin reads, repeated as needed."""
    size: ClassVar[tuple[int, int, int]] = (500, 64, 10)
    """The candidates, dimensions and k at which the budget must hold."""

    trial: Trial

    @classmethod
    def setup_class(cls) -> None:
        cls.trial = Trial(cls.plugin, cls.params, kind=cls.kind, attributes=cls.attributes)

    @classmethod
    def teardown_class(cls) -> None:
        cls.trial.close()

    def test_an_ordinary_request(self) -> None:
        self._call(self.trial.candidates(_N))

    def test_no_candidates(self) -> None:
        self._call(self.trial.candidates(0))

    def test_k_of_zero(self) -> None:
        self._call(self.trial.candidates(_N), k=0)

    def test_k_above_the_number_of_candidates(self) -> None:
        self._call(self.trial.candidates(1))
        self._call(self.trial.candidates(_K - 2))

    def test_tied_scores_and_identical_vectors(self) -> None:
        attributes = self.trial.attributes(_N)
        self._call(Candidates.of(np.full(_N, 0.5), np.ones((_N, _D)), attributes=attributes))

    def test_missing_vectors(self) -> None:
        usual, attributes = self.trial.candidates(_N), self.trial.attributes(_N)
        every_other = usual.vectors * (np.arange(_N) % 2)[:, None]
        self._call(Candidates.of(usual.scores, every_other, attributes=attributes))
        without = replace(self.trial.context(_K), history=Context(_K).history, vector=None)
        self.trial.call(Candidates.of(usual.scores, attributes=attributes), without)

    def test_missing_attribute_values(self) -> None:
        usual = self.trial.candidates(_N)
        gaps = {name: [None, *values[1:]] for name, values in self.trial.attributes(_N).items()}
        self._call(Candidates.of(usual.scores, usual.vectors, attributes=gaps))

    def test_an_unknown_user(self) -> None:
        self.trial.call(self.trial.candidates(_N), Context(_K))

    def test_the_same_seed_gives_the_same_answer(self) -> None:
        candidates = self.trial.candidates(_N)
        first = self._call(candidates, seed=1)
        for other in range(2, 5):
            self._call(self.trial.candidates(_N, seed=other), seed=other)
            if not _same(first, self._call(candidates, seed=1)):
                raise AssertionError(
                    "the same request got another answer; draw only from context.rng,"
                    " and keep no state between requests"
                )

    def test_the_rules_are_kept_if_it_says_so(self) -> None:
        # The incoming order keeps the cap. Every later item shares the first one's group.
        groups = [*range(_K), *[0] * (_N - _K)]
        usual, attributes = self.trial.candidates(_N), self.trial.attributes(_N)
        candidates = Candidates.of(
            usual.scores, usual.vectors, attributes=attributes | {"group": groups}
        )
        for seed in range(10):
            context = self.trial.context(_K, seed=seed)
            context.rules = (Cap(attribute="group", max=1),)
            slate = self.trial.call(candidates, context).value
            if self.trial.info.keeps_rules and isinstance(slate, Slate):
                picked = [groups[position] for position in slate.indices]
                if len(set(picked)) < len(picked):
                    raise AssertionError("it declares keeps_rules, but broke a cap")

    def test_the_budget(self) -> None:
        if not (timing := self.trial.measure(*self.size)).within_budget:
            raise AssertionError(f"too slow: {timing}")

    def _call(self, candidates: Candidates, k: int = _K, seed: int = 0) -> Answer:
        return self.trial.call(candidates, self.trial.context(k, seed=seed))


def _same(first: Answer, second: Answer) -> bool:
    match first.value, second.value:
        case Slate(one), Slate(other):
            return np.array_equal(one, other)
        case Scores(old), Scores(new):  # nearly, since a boost may read the clock
            return np.allclose(old, new, rtol=1e-4)
    return False
