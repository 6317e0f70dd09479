"""Write TFRecords, and read them with tf.data. TensorFlow is imported only by the functions that need it."""

from packline.tfrecord.reading import parser, read
from packline.tfrecord.training import pipeline
from packline.tfrecord.writer import Writer

__all__ = ["Writer", "parser", "pipeline", "read"]
