"""One stored event for each dead fish that a boat passes."""
