"""An Optuna study of Keras models, which keeps each History and so each model."""

import sys

import keras
import numpy as np
import optuna
import tensorflow as tf

keras.utils.set_random_seed(0)
tf.config.experimental.enable_op_determinism()
inputs = np.random.randn(2500, 256).astype("float32")
labels = (inputs @ np.random.randn(256, 10)).argmax(1)
histories = []


def objective(trial):
    keras.backend.clear_session()
    keras.utils.set_random_seed(trial.number)
    model = keras.Sequential(
        [
            keras.Input((256,)),
            keras.layers.Dense(512, activation="relu"),
            keras.layers.Dropout(trial.suggest_float("dropout", 0, 0.5)),
            keras.layers.Dense(512, activation="relu"),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    rate = trial.suggest_float("rate", 1e-4, 1e-2, log=True)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    history = model.fit(inputs, labels, 64, epochs=5, validation_split=0.2, verbose=0)
    histories.append(history)
    print("step", trial.number)
    return min(history.history["val_loss"])


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
study.optimize(objective, n_trials=int(sys.argv[1]))
print("RESULT best", study.best_trial.number, study.best_value)
print("RESULT curve", histories[study.best_trial.number].history["val_loss"])
