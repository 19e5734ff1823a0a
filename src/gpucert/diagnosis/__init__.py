"""From evidence to the layer that broke."""
