"""The benchmark's networks. Each builder takes the Keras to build with, version 2 or 3."""

from functools import partial

IMAGE_MODELS = {
    "MobileNetV2": "MobileNetV2",
    "ResNet-50": "ResNet50",
    "InceptionV3": "InceptionV3",
    "EfficientNet-B0": "EfficientNetB0",
    "DenseNet-121": "DenseNet121",
    "Xception": "Xception",
}
BERT_WORDS = 30522


def encoder_block(keras, x, heads, hidden):
    layers, width = keras.layers, x.shape[-1]
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(heads, width // heads)(x, x))
    expanded = layers.Dense(hidden, activation="gelu")(x)
    return layers.LayerNormalization()(x + layers.Dense(width)(expanded))


def transformer(keras):
    x = tokens = keras.Input((128, 256))
    for _ in range(4):
        x = encoder_block(keras, x, 4, 1024)
    return keras.Model(tokens, x)


def bert(keras):
    """With DistilBERT's sizes, for sequences of any length."""
    words, places = (keras.Input((None,), dtype="int32") for _ in range(2))
    embedded = keras.layers.Embedding(BERT_WORDS, 768)(words)
    x = keras.layers.LayerNormalization()(embedded + keras.layers.Embedding(512, 768)(places))
    for _ in range(6):
        x = encoder_block(keras, x, 12, 3072)
    return keras.Model([words, places], x)


def lstm(keras):
    layers, steps = keras.layers, keras.Input((100, 64))
    x = layers.LSTM(128)(layers.LSTM(128, return_sequences=True)(steps))
    return keras.Model(steps, layers.Dense(10)(x))


def dense(keras):
    hidden = [keras.layers.Dense(64, activation="relu") for _ in range(2)]
    last = keras.layers.Dense(10, activation="softmax")
    return keras.Sequential([keras.Input((32,)), *hidden, last])


def two_convolutions(keras, x, channels):
    for _ in range(2):
        x = keras.layers.Conv2D(channels, 3, padding="same")(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
    return x


def u_net(keras):
    layers, skipped = keras.layers, []
    x = image = keras.Input((128, 128, 3))
    for channels in (16, 32, 64):
        skipped.append(two_convolutions(keras, x, channels))
        x = layers.MaxPooling2D()(skipped[-1])
    x = two_convolutions(keras, x, 128)
    for skip, kernel in zip(reversed(skipped), (3, 2, 2)):
        x = layers.Conv2DTranspose(skip.shape[-1], kernel, strides=2, padding="same")(x)
        x = two_convolutions(keras, layers.Concatenate()([x, skip]), skip.shape[-1])
    return keras.Model(image, layers.Conv2D(2, 1)(x))


def narrow_cnn(keras, dtype):
    """It takes and gives float32, and computes in `dtype`."""
    keras.mixed_precision.set_global_policy(f"mixed_{dtype}")
    x = image = keras.Input((96, 96, 3))
    for channels in (32, 64, 128):
        x = keras.layers.MaxPooling2D()(two_convolutions(keras, x, channels))
    logits = keras.layers.Dense(10)(keras.layers.GlobalAveragePooling2D()(x))
    keras.mixed_precision.set_global_policy("float32")
    return keras.Model(image, keras.layers.Activation("linear", dtype="float32")(logits))


OWN_MODELS = {
    "Transformer": transformer,
    "LSTM": lstm,
    "Dense": dense,
    "U-Net": u_net,
    "Float16-CNN": partial(narrow_cnn, dtype="float16"),
    "Bfloat16-CNN": partial(narrow_cnn, dtype="bfloat16"),
}


def build(keras, name):
    if name in OWN_MODELS:
        return OWN_MODELS[name](keras)
    # Logits, since a softmax over random weights would hide any disagreement.
    application = getattr(keras.applications, IMAGE_MODELS[name])
    return application(weights=None, classifier_activation=None)
