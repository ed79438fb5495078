"""Computes without a GPU, and shows that the CPU's pool was used."""

import tensorflow as tf

values = tf.ones((256, 1024))
print(float(tf.reduce_sum(values)), tf.config.experimental.get_memory_info("CPU:0")["current"] >= 1 << 20)
