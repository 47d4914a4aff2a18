"""What the passes that replace one operator by several have in common."""
