"""Score building detectors on satellite scenes of any size."""
