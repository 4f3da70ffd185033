"""The build engine: turns a plan into a verified kit. It has no code for a specific upstream project."""
