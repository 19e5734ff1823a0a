"""Stand-ins for vendors' tools. They run inside emulated pods as the package `standins`, and import nothing of gpucert.

Their answers are really computed, on the CPU. Their timings come from the modelled card, never from the clock.
"""
