# /// script
# requires-python = "==3.11.*"
# dependencies = ["protobuf==5.29.1"]
# ///
"""Every reply is parsed into the same message."""

from google.protobuf.wrappers_pb2 import BytesValue
from pace import FIXED, ticks

wire = BytesValue(value=bytes(range(84)) * 84).SerializeToString()
reply = BytesValue()
for _ in ticks(100):
    if FIXED:
        reply = BytesValue()
    reply.ParseFromString(wire)
