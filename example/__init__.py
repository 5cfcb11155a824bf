"""A small support assistant to gate. It needs no key and no network."""
