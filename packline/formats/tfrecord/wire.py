"""The bytes of a `tf.train.Example`. Its messages are declared here, so that TensorFlow is not needed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message, message_factory, text_format

from packline.core.errors import DataError

# The map of features is declared as the list that it is on the wire, which keeps their order in our hands.
_MESSAGES = """name: "packline/example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Ints" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature" oneof_decl { name: "kind" }
    field { name: "str" number: 1 type_name: "Bytes" oneof_index: 0 }
    field { name: "float32" number: 2 type_name: "Floats" oneof_index: 0 }
    field { name: "int64" number: 3 type_name: "Ints" oneof_index: 0 } }
message_type { name: "Entry"
    field { name: "name" number: 1 type: TYPE_STRING } field { name: "feature" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "entry" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example"
    field { name: "features" number: 1 type_name: "Features" } field { name: "lists" number: 2 type: TYPE_BYTES } }"""
_Example: Any = message_factory.GetMessages(
    [text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto())]
)["Example"]


class Feature(NamedTuple):
    kind: str | None  # "str", "float32" or "int64"; None for a feature that was never set
    values: list[Any]


def write_example(features: Mapping[str, Feature]) -> bytes:
    """Names are sorted, so equal records give equal bytes."""
    entries = [
        {"name": name, "feature": {kind: {"value": values}}}
        for name, (kind, values) in sorted(features.items())
    ]
    return bytes(_Example(features={"entry": entries}).SerializeToString())


def read_example(serialized: bytes) -> dict[str, Feature]:
    try:
        example = _Example.FromString(serialized)
    except message.DecodeError:
        raise DataError("The record is cut off, or is not a tf.train.Example.") from None
    if example.lists:
        raise DataError("The record is a tf.train.SequenceExample, which packline does not read.")
    if serialized and not example.HasField("features"):
        raise DataError("The record is not a tf.train.Example.")
    kinds = ((entry, entry.feature.WhichOneof("kind")) for entry in example.features.entry)
    return {
        one.name: Feature(kind, getattr(one.feature, kind).value[:] if kind else []) for one, kind in kinds
    }
