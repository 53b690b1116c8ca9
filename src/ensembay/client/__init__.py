"""The gRPC connection, with its retries and its pace."""
