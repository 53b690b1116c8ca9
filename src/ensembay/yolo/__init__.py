"""YOLOv5: an image goes in, boxes come out."""
