"""What `edit` does on request. Unlike the other passes, these change what a graph computes."""
