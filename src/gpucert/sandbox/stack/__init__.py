"""The emulated GPU stack: operands, drivers, exporters and what they put into a container."""
