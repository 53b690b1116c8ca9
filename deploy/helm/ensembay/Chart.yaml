apiVersion: v2
name: ensembay
description: Prosit and YOLO ensembles on NVIDIA Triton Inference Server
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
