"""What `ensembay verify` finds out about a server, and its report."""
