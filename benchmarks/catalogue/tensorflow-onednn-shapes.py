# /// script
# requires-python = "==3.11.*"
# dependencies = ["tensorflow-cpu==2.22.0"]
# ///
"""A dense layer on the CPU is traced once, and gets a batch of a new length on each call."""

import os

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # the default only on some processors

import tensorflow as tf
from pace import FIXED, ticks

weights, bias = tf.random.normal([16, 32]), tf.random.normal([32])


@tf.function(input_signature=[tf.TensorSpec([None, 16])])
def dense(batch):
    return tf.nn.relu(tf.nn.bias_add(batch @ weights, bias))


for step in ticks(1.5):
    dense(tf.ones([2000 if FIXED else 2000 + step, 16]))
