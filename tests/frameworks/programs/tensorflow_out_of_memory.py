"""Asks for more than is left of a 1 GiB card."""

import tensorflow as tf

held = tf.fill((400, 256, 1024), 1.0)  # HOLDER
more = tf.fill((700, 256, 1024), 1.0)  # REQUEST
