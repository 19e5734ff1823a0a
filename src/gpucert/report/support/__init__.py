"""The bundle that a vendor's or a cloud's support asks for."""
