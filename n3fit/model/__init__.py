"""The Keras model. Every weight and tensor has the replica as its first axis, and x as its last."""
