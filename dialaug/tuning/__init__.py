"""`tune`: search for the settings whose data teaches a student most."""
