"""What a model looked at when it found one fish."""
