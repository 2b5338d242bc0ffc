"""The gRPC face: the .proto, the code generated from it, and what uses that code."""
