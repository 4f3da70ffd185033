"""`make bench`: kitbuild beside plain bash and its peers. docs/performance.md has the method."""
