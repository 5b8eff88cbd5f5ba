"""An Optuna study of XGBoost, which stores each fitted model as an attribute of its trial."""

import sys

import numpy as np
import optuna
from sklearn.datasets import make_friedman1
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from xgboost import XGBRegressor

X, y = make_friedman1(30_000, n_features=20, noise=2.0, random_state=1)
X_train, X_rest, y_train, y_rest = train_test_split(X, y, test_size=0.4, random_state=1)
X_valid, X_test, y_valid, y_test = train_test_split(X_rest, y_rest, test_size=0.5, random_state=1)


def objective(trial):
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.2, log=True),
        "subsample": trial.suggest_float("subsample", 0.6, 1.0),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.6, 1.0),
        "reg_lambda": trial.suggest_float("reg_lambda", 0.1, 3.0, log=True),
    }
    model = XGBRegressor(n_estimators=150, max_depth=6, n_jobs=1, **params)
    model.fit(X_train, y_train)
    trial.set_user_attr("model", model)
    return root_mean_squared_error(y_valid, model.predict(X_valid))


def report(study, trial):
    print(f"step {trial.number} rmse {trial.value:.4f} best {study.best_value:.4f}")


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="minimize", sampler=optuna.samplers.TPESampler(seed=1))
study.optimize(objective, n_trials=int(sys.argv[1]), callbacks=[report])
predictions = study.best_trial.user_attrs["model"].predict(X_test)
print("RESULT best", study.best_trial.number, study.best_value)
print("RESULT test", root_mean_squared_error(y_test, predictions), np.sum(predictions, dtype=float))
