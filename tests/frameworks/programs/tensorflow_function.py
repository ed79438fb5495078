"""Keeps the results of a tf.function, which runs on TensorFlow's own threads."""

import json

import tensorflow as tf


@tf.function
def step(values):
    return values * values + values


weights = tf.ones((256, 1024))
history = [step(weights) for _ in range(300)]
print(json.dumps(tf.config.experimental.get_memory_info("GPU:0")))
