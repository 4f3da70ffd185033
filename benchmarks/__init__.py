"""`make bench`: kitbuild beside plain bash and its peers. docs/explanation/performance.md has the method."""
