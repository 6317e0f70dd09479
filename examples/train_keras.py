"""Train a small classifier on a folder of classes packed as TFRecords: python examples/train_keras.py OUT"""

import sys

import keras
import tensorflow as tf

import packline
from packline.tfrecord import read


def prepare(record: dict) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.io.decode_image(record["image"], channels=3, expand_animations=False)
    return tf.image.resize(image, (64, 64)) / 255, record["label"]


def main(output: str) -> None:
    classes = len(packline.open(output).classes)
    data = read(f"{output}/train", shuffle=True).unbatch().map(prepare).batch(8).prefetch(tf.data.AUTOTUNE)
    model = keras.Sequential(
        [
            keras.Input((64, 64, 3)),
            keras.layers.Conv2D(16, 3, strides=2, activation="relu"),
            keras.layers.GlobalMaxPooling2D(),
            keras.layers.Dense(classes, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    for epoch, loss in enumerate(model.fit(data, epochs=5, shuffle=False, verbose=0).history["loss"], 1):
        print(f"epoch {epoch}: loss {loss:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
