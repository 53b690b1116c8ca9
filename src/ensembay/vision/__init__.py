"""Image jobs: users' files in, boxes and pictures out, on any detector that fits."""
