"""A month of use, compressed: whether a console gets slower or larger as its history grows."""
