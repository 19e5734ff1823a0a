"""`--act`: what is done to a node whose verdict is final."""
