"""The only layer that knows pytest."""
