"""An Optuna study, with a cached method that keeps every trial's experiment and its features."""

import functools
import sys

import numpy as np
import optuna
from sklearn.datasets import make_friedman1
from sklearn.kernel_approximation import RBFSampler
from sklearn.metrics import root_mean_squared_error
from xgboost import XGBRegressor

X, Y = make_friedman1(4000, n_features=8, noise=0.5, random_state=4)
SPLITS = {"train": slice(0, 2000), "valid": slice(2000, None)}


class Experiment:
    def __init__(self, gamma, **booster):
        self.kernel = RBFSampler(gamma=gamma, n_components=48, random_state=0).fit(X)
        self.model = XGBRegressor(n_estimators=160, max_depth=6, max_bin=128, n_jobs=1, **booster)

    @functools.cache  # noqa: B019
    def features(self, split):
        rows = X[SPLITS[split]]
        return np.hstack([rows, self.kernel.transform(rows)])

    def fit(self):
        self.model.fit(self.features("train"), Y[SPLITS["train"]])

    def error(self, split):
        return root_mean_squared_error(Y[SPLITS[split]], self.model.predict(self.features(split)))


def objective(trial):
    experiment = Experiment(
        gamma=trial.suggest_float("gamma", 0.05, 5, log=True),
        learning_rate=trial.suggest_float("learning_rate", 0.03, 0.5, log=True),
        reg_lambda=trial.suggest_float("reg_lambda", 0.1, 30, log=True),
    )
    experiment.fit()
    trial.set_user_attr("train_error", experiment.error("train"))
    return experiment.error("valid")


def report(study, trial):
    print(f"step {trial.number + 1} error {trial.value:.4f} best {study.best_value:.4f}")


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=4))
    study.optimize(objective, n_trials=int(sys.argv[1]), callbacks=[report])
    print("RESULT best", study.best_value, study.best_params, study.best_trial.user_attrs)
    print("RESULT errors", sum(trial.value for trial in study.trials))
