from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.support.browser",
    "tests.support.catalogs",
    "tests.support.jaeger",
    "tests.support.ledgers",
    "tests.support.pipelines",
    "tests.support.plugins",
    "tests.support.service",
    "tests.support.shop",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
