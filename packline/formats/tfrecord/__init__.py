"""TFRecord shards of `tf.train.Example`s, read and written without TensorFlow."""
