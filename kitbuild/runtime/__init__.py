"""What steps, checks and sources use while they run: their context, pip, virtual environments."""
