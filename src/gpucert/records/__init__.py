"""What relates a run to others and to the operator's decisions: history, waivers, reruns and comparisons."""
