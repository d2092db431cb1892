"""Running work on other cores and machines. Nothing here knows about fits."""
