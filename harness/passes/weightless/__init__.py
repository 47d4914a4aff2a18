"""Models without their weights: what `strip_weights` and `fill_weights` share."""
