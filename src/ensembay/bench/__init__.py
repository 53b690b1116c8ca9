"""Measure a server: throughput, latency and the share of each step."""
