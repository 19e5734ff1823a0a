"""The fabric between nodes: how a pod gets it, who meets whom, and who is to blame. All of it is pure."""
