"""What makes shipped data. No user needs these, and the wheel leaves them out."""
