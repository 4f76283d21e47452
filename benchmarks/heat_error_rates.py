"""False findings and coverage of LogicHeatRegressor, over six metrics and three thresholds."""

import argparse

from joblib import parallel_config

from benchmarks.measure import excludes, repeat, show
from skepi import Adjustment, LogicHeatRegressor
from skepi.preprocessing import Lags
from skepi.simulate import make_heat_days

NO_EFFECT = {
    "600 a day": {"mean_count": 600, "dispersion": 2},
    "4 a day": {"mean_count": 4, "dispersion": 1.5},
    "serially correlated": {"mean_count": 600, "dispersion": 3, "serial_correlation": 0.7},
    "a smooth capped curve": {"mean_count": 600, "dispersion": 2, "temperature_effect": 0.15},
}


def fitted(city):
    days = Lags(city.metrics).fit_transform(city.frame)
    model = LogicHeatRegressor(city.metrics, adjust=Adjustment.warm_season())
    return model.fit(days, days.visits), days


def no_effect(rng, **settings):
    summary = fitted(make_heat_days(rate_ratio=1, random_state=rng, **settings))[0].summary()
    return {
        "p < 0.05": summary.p_value.item() < 0.05,
        "excludes 1": excludes(summary).item(),
        "naive: excludes 1": excludes(summary, prefix="naive_").item(),
    }


def planted(rng):
    """The chosen rule's true ratio is what it gives on the expected counts."""
    settings = {"mean_count": rng.choice([4, 139, 623]), "scenario": rng.choice(["E1", "E2", "E3"])}
    city = make_heat_days(dispersion=1.5, serial_correlation=0.5, random_state=rng, **settings)
    model, days = fitted(city)
    summary, truth = model.summary(), model.confirm(days, city.expected).rate_ratio
    return {
        "covered": not excludes(summary, truth).item(),
        "naive: covered": not excludes(summary, truth, "naive_").item(),
        "p < 0.05": summary.p_value.item() < 0.05,
    }


def main(n):
    for name, settings in NO_EFFECT.items():
        show("No heat-day effect", {name: repeat(no_effect, n, **settings)}, percent=True)
    show("A ratio of 1.05", {"the paper's nine scenarios": repeat(planted, n // 2)}, percent=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=1000)
    with parallel_config("loky", inner_max_num_threads=1):
        main(parser.parse_args().fits)
