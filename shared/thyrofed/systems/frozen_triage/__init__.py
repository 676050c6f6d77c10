"""Frozen sections: a U-Net's heatmap, a forest on its features, and triage of rare cases to a pathologist."""
