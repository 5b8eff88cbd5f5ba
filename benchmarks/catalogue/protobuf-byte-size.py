# /// script
# requires-python = "==3.11.*"
# dependencies = ["protobuf==4.22.1"]
# ///
"""Each pass asks for the size of a submessage that is not set."""

from google.protobuf.type_pb2 import Type
from pace import FIXED, ticks

record = Type()
for _ in ticks(20):
    for _ in range(400):
        if not FIXED or record.HasField("source_context"):
            record.source_context.ByteSize()
