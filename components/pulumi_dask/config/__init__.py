"""What users write: the models of the stack file and of job files, and how they are read."""
