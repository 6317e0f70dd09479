"""Write TFRecords, and read them with tf.data. TensorFlow is imported only by the functions that need it."""
