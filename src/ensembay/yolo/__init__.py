"""The YOLO networks: array logic for their steps, and the conversion of their weights."""
