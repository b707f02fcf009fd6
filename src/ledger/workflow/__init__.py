"""What an author does, one step to a function. Only this layer knows a project's folder."""
