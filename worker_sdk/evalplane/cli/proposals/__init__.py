"""What the `propose` and `proposal` commands share."""
