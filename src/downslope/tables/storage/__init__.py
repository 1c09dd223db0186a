"""The model file: writing it, reading it, and migrating older versions."""
