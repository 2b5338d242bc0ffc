import numpy as np
import pytest
from scipy import stats

from slatewise.catalog import Catalog
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_tools.commands.simulate import command
from slatewise_tools.experiments import report
from slatewise_tools.ingest import write_catalog
from slatewise_tools.simulation import Behaviour, Population, simulate
from tests.support.ledgers import rows
from tests.support.simulations import config, expected_clicks, pipeline, simulated, step


@pytest.fixture(scope="module")
def experiment(shop, tmp_path_factory):
    arms = {"default": pipeline(candidates=200), "varied": pipeline(step("dpp"), candidates=200)}
    settings = config(shop, {"name": "e", "arms": dict.fromkeys(arms, 1)}, **arms)
    return simulated(settings, tmp_path_factory.mktemp("log"), users=300, days=4, tiring=0.8)


@pytest.mark.parametrize(
    ("likeness", "freshness"),
    [
        ("vector", [1, 1 - 0.5, 1, (1 - 0.5 * 0.8**2) * (1 - 0.5 * 0.8)]),
        ("category", [1, 1, 1 - 0.5, 1 - 0.5 * 0.8**2]),
    ],
)
def test_a_user_tires_of_similar_items_and_forgets_them(tmp_path, likeness, freshness):
    vectors, categories = np.eye(2)[[0, 0, 1, 0]], {"category": list("xyyx")}
    write_catalog(tmp_path, list("abcd"), vectors, attributes=categories)
    behaviour = Behaviour(likeness=likeness, sharpness=0, quality=0, position_bias=1)
    population = Population(Catalog.open(tmp_path), behaviour)
    user, items = population.user(0), np.arange(4)
    chances, found = population.reaction(user, items, items[:0])
    assert found == pytest.approx(freshness)
    assert chances == pytest.approx(0.3 * found / [1, 2, 3, 4])
    assert population.reaction(user, items[2:], items[:2])[1] == pytest.approx(freshness[2:])


def test_the_log_holds_every_slate_and_click_on_the_simulated_days(experiment):
    run, settings = experiment
    query = """SELECT count(DISTINCT slate_id), count_if(clicked), count(DISTINCT user_id),
        count(DISTINCT time::DATE) FROM impressions"""
    assert rows(settings.state, query) == [(run.slates.sum(), run.clicks.sum(), 300, 4)]


def test_clicks_follow_the_models_probabilities(experiment):
    run, _ = experiment
    expected = expected_clicks(run) * run.slates.sum()
    assert run.clicks.sum() == pytest.approx(expected, abs=4 * stats.poisson.std(expected))


def test_users_who_tire_leave_sooner_and_return_less_without_variety(experiment):
    found = report(experiment[1])
    for name in ("return rate", "slates per session", "more than one topic"):
        assert found.figures[name]["varied"].difference.low > 0
    assert "SIMULATED" in str(found)


def test_the_seed_decides_the_run_of_a_deterministic_pipeline(shop, tmp_path):
    settings = config(shop, default=pipeline(step("mmr")))
    first, again, other = (
        simulate(settings, tmp_path / name, users=20, days=2, seed=seed).clicks.tolist()
        for name, seed in (("first", 1), ("again", 1), ("other", 2))
    )
    assert first == again != other


def test_the_real_state_folder_is_never_written(shop, tmp_path, capsys):
    real = tmp_path / "real.yaml"
    real.write_text(f"catalog: {shop.parent}\nstate: live\nlog: {{enabled: false}}")
    command(real, tmp_path / "out", users=5, days=1, changes=["patience=0"])
    assert "5 sessions, 5 slates" in capsys.readouterr().out
    assert rows(tmp_path / "out/slatewise.state", "SELECT count(*) FROM decisions") == [(5,)]
    with pytest.raises(InputError, match="is not empty"):
        command(real, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "real.yaml"]


def test_a_mistyped_parameter_and_a_config_without_a_catalogue_are_refused(shop, tmp_path):
    with pytest.raises(InputError, match="did you mean 'tiring'"):
        command(shop, tmp_path, changes=["tirin=1"])
    with pytest.raises(InputError, match="need a catalogue"):
        simulate(Settings.of({}), tmp_path)
