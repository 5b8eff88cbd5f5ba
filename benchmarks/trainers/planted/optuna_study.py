"""An Optuna study that keeps every trial's model, to use the best one at the end."""

import sys

import optuna
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss

inputs, labels = make_classification(7000, 20, n_informative=8, n_classes=4, random_state=0)
models = {}


def objective(trial):
    forest = RandomForestClassifier(
        20,
        max_depth=trial.suggest_int("depth", 8, 16),
        min_samples_leaf=trial.suggest_int("leaf", 1, 8),
        max_features=trial.suggest_float("features", 0.2, 0.4),
        random_state=trial.number,
    )
    forest.fit(inputs[:3000], labels[:3000])
    models[trial.number] = forest
    print("step", trial.number)
    return forest.score(inputs[3000:5000], labels[3000:5000])


study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=int(sys.argv[1]))
best = models[study.best_trial.number]
print("RESULT best", study.best_trial.number, study.best_value)
print("RESULT test loss", log_loss(labels[5000:], best.predict_proba(inputs[5000:])))
