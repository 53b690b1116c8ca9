"""Prosit and YOLOv5 ensembles on NVIDIA Triton Inference Server."""
