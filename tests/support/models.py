"""Models for the `autoregressive` plugin, written from given slopes rather than trained."""

import json


def write_model(path, attributes=(), **slopes):
    """Each curve is a straight line; by default the model is MMR with equal weights."""
    slopes = dict.fromkeys(("score", "nearest", "previous", "crowd", "kin"), 0.0) | (
        slopes or {"score": 1.0, "nearest": -1.0}
    )
    curves = {name: [slope * knot / 8 for knot in range(9)] for name, slope in slopes.items()}
    path.write_text(json.dumps({"format": 1, "attributes": attributes, "curves": curves}))
    return path
