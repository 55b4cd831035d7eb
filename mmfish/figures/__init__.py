"""Charts and pictures, from the plain data that a test leaves. No torch."""
