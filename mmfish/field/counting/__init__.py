"""How many fish a video shows."""
