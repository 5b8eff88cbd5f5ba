# /// script
# requires-python = "==3.8.*"
# dependencies = ["protobuf==3.11.3"]
# ///
"""Each message is checked for fields that its schema lacks."""

from google.protobuf.wrappers_pb2 import Int32Value
from pace import ticks

for _ in ticks(20):
    for _ in range(400):
        len(Int32Value().UnknownFields())
