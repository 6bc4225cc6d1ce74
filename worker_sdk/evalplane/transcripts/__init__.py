"""A stored trace as a tree and as a conversation, for people and for the reviewer."""
