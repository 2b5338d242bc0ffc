"""Ray Serve deployments, the HTTP and gRPC interfaces, and their client."""
