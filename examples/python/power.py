"""Prints each GPU's power, from a running rdcd.

Make the stubs once, from the root of the source:

    pip install grpcio-tools
    mkdir stubs
    python3 -m grpc_tools.protoc -I api/proto --python_out=stubs --grpc_python_out=stubs api/proto/rdcd/v1/*.proto

Then give it the daemon's address, or unix:PATH for its socket:

    PYTHONPATH=stubs python3 examples/python/power.py 127.0.0.1:50051
"""
import sys

import grpc
from rdcd.v1 import telemetry_pb2, telemetry_pb2_grpc


def main(address):
    with grpc.insecure_channel(address) as channel:
        telemetry = telemetry_pb2_grpc.TelemetryServiceStub(channel)
        request = telemetry_pb2.GetValuesRequest(fields=["RDC_FI_POWER_USAGE"])
        reply = telemetry.GetValues(request, timeout=30)
    if reply.simulated:
        print("These values are simulated.")
    for reading in reply.readings:
        # A value that could not be read is never 0: it is absent, with a reason.
        if reading.HasField("absent"):
            print(f"GPU {reading.device.gpu}: absent ({reading.absent.detail})")
        else:
            print(f"GPU {reading.device.gpu}: {reading.int_value / 1e6:.0f} W")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051")
