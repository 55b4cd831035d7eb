"""One module for each label format, with its reader and its writer."""
