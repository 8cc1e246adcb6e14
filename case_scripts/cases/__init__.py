"""What can be done with a case, a file for each verb."""
