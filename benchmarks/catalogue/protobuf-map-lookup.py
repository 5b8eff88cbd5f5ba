# /// script
# requires-python = "==3.11.*"
# dependencies = ["protobuf==4.24.4"]
# ///
"""Each pass reads a map of a message that lives on."""

from google.protobuf.struct_pb2 import Struct
from pace import ticks

name = "learning_rate_of_the_policy_network"
settings = Struct()
settings[name] = 0.001
for _ in ticks(20):
    for _ in range(800):
        rate = settings.fields[name].number_value
