"""A walk-forward test of XGBoost, which saves a plot of each window's model and leaves it open."""

import hashlib
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xgboost as xgb

LAGS, TRAIN_HOURS, TEST_HOURS = 24, 4000, 168


def load_window(week):
    hours = week * TEST_HOURS + np.arange(LAGS + TRAIN_HOURS + TEST_HOURS)
    noise = np.random.default_rng(week).normal(0, 0.3, len(hours))
    demand = pd.Series(np.sin(hours * np.pi / 12) + 0.5 * np.sin(hours * np.pi / 84) + noise)
    table = pd.DataFrame({f"lag_{lag}": demand.shift(lag) for lag in range(1, LAGS + 1)})
    table = table.assign(demand=demand).dropna()
    return table[:TRAIN_HOURS], table[TRAIN_HOURS:]


def save_importance(model, week):
    axes = xgb.plot_importance(model, max_num_features=8, title=f"Week {week}")
    axes.figure.savefig("importance.png")


def backtest(weeks):
    errors = []
    for week in range(weeks):
        train, test = load_window(week)
        model = xgb.XGBRegressor(n_estimators=80, max_depth=5, n_jobs=1, random_state=0)
        model.fit(train.drop(columns="demand"), train["demand"])
        forecast = model.predict(test.drop(columns="demand"))
        errors.append(float(np.abs(forecast - test["demand"]).mean()))
        save_importance(model, week)
        print(f"step {week + 1} error {errors[-1]:.4f}")
    return model, errors


if __name__ == "__main__":
    model, errors = backtest(int(sys.argv[1]))
    print("RESULT trees", hashlib.sha256(model.get_booster().save_raw()).hexdigest()[:16])
    print("RESULT error", np.mean(errors))
    print("RESULT plot", plt.imread("importance.png").sum(dtype=float))
