"""Says which sessions need reading: their signals, figures and labels, and the list of them."""
