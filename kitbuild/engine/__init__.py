"""From a plan to a verified kit. The engine knows no upstream."""
