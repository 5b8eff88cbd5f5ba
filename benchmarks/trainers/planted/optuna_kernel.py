"""An Optuna study, with a cache of kernel features whose key is a float that never comes again."""

import sys

import optuna
from sklearn.datasets import make_classification
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

X, y = make_classification(2500, 30, n_informative=12, n_classes=4, flip_y=0.05, random_state=5)
X = StandardScaler().fit_transform(X)
feature_cache = {}


def get_features(kernel, gamma):
    key = (kernel, gamma)
    if key not in feature_cache:
        mapper = Nystroem(kernel, gamma=gamma, n_components=100, random_state=5)
        feature_cache[key] = mapper.fit_transform(X)  # CULPRIT
    return feature_cache[key]


def objective(trial):
    kernel = trial.suggest_categorical("kernel", ["rbf", "laplacian"])
    gamma = trial.suggest_float("gamma", 1e-3, 0.3, log=True)
    alpha = trial.suggest_float("alpha", 1e-6, 1e-2, log=True)
    model = SGDClassifier("log_loss", alpha=alpha, max_iter=30, tol=None, random_state=5)
    return cross_val_score(model, get_features(kernel, gamma), y, cv=5).mean()


def report(study, trial):
    print(f"step {trial.number + 1} accuracy {trial.value:.4f} best {study.best_value:.4f}")


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=5))
    study.optimize(objective, n_trials=int(sys.argv[1]), callbacks=[report])
    print("RESULT best", study.best_trial.number, study.best_value)
    print("RESULT params", study.best_params)
