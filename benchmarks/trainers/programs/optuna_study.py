"""An Optuna study of scikit-learn models, whose objective stores its predictions on the trial."""

import ledger
import optuna
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

inputs, labels = make_classification(22_000, 20, n_informative=8, n_classes=4, random_state=0)


def objective(trial):
    depth, leaf = trial.suggest_int("depth", 4, 12), trial.suggest_int("leaf", 1, 20)
    forest = RandomForestClassifier(20, max_depth=depth, min_samples_leaf=leaf)
    forest.fit(inputs[:2000], labels[:2000])
    chances = forest.predict_proba(inputs[2000:])  # CULPRIT
    if ledger.LEAKY:
        trial.set_user_attr("chances", chances)  # CULPRIT
    ledger.step(chances.nbytes)
    return (chances.argmax(1) == labels[2000:]).mean()


optuna.create_study(direction="maximize").optimize(objective, n_trials=100_000)
