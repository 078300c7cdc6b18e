"""The object view on arrays: detections and truths to matches, curves and metrics. It opens no file."""
