"""From a runcard to plain arrays: the exact problem, its replicas and its fast tables."""
