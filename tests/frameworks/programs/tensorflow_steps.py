"""Makes a tensor at every step, and prints TensorFlow's own account. With the argument "leak" it keeps them all."""

import json
import sys

import tensorflow as tf

weights = tf.ones((256, 1024))
history = []
for _ in range(300):
    result = weights * weights  # LEAK
    if sys.argv[1] == "leak":
        history.append(result)
del result
print(json.dumps(tf.config.experimental.get_memory_info("GPU:0")))
